# shellcheck shell=bash disable=SC2034
images=(pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime nvcr.io/nvidia/pytorch:25.10-py3)
conda=(python=3.12 pytorch-cpu=2.10.0 numpy=2.5.4 scikit-learn=1.9.1)
