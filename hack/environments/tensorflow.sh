# shellcheck shell=bash disable=SC2034
images=(tensorflow/tensorflow:2.20.0)
conda=(python=3.12 pip)
pip=(tensorflow-cpu==2.20.0)
