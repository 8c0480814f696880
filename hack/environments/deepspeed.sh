# shellcheck shell=bash disable=SC2034
images=(ghcr.io/kubeflow/trainer/deepspeed-runtime:v2.4.0)
conda=(python=3.12 pip pytorch-cpu=2.10.0 numpy=2.5.4 openmpi=5.0.11 openssh=10.5p1 mpi4py=4.1.2)
pip=(deepspeed==0.19.8)

# The user of Kubeflow's image.
prepare_image() {
  echo 'mpiuser:x:1000:1000::/home/mpiuser:/bin/sh' >>"$1/etc/passwd"
  install -d -o 1000 -g 1000 "$1/home/mpiuser"
}
