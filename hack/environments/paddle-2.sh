# shellcheck shell=bash disable=SC2034
# The wheels of Paddle 3.3 are built without parameter servers. These need the native protobuf 3, which ends at Python 3.10.
images=(paddlepaddle/paddle:2.6.2)
conda=(python=3.10 pip libgomp)
pip=(paddlepaddle==2.6.2 numpy==1.26.4 protobuf==3.20.3 'setuptools<81')
