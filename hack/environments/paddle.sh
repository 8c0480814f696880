# shellcheck shell=bash disable=SC2034
images=(paddlepaddle/paddle:3.3.0)
conda=(python=3.12 pip libgomp)
pip=(paddlepaddle==3.3.0 etcd3==0.12.0 'setuptools<81')
