# shellcheck shell=bash disable=SC2034
images=(python:3.12)
conda=(python=3.12 pip)
pip=(xgboost-cpu==3.2.0)
