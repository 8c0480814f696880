# shellcheck shell=bash disable=SC2034
images=(nvcr.io/nvidia/jax:25.10-py3)
conda=(python=3.12 pip)
pip=(jax==0.7.2)
