# shellcheck shell=bash disable=SC2034
images=(example.com/launchers:1)
conda=(python=3.12 pip pytorch-cpu=2.10.0 numpy=2.5.4)
pip=(transformers==5.27.1 accelerate==1.16.0 lightning==2.6.6 deepspeed==0.20.4)
