# shellcheck shell=bash disable=SC2034
# shellcheck source=/dev/null
source "$ROOT/hack/environments/mpi.sh"
images=(example.com/mpich:1)
conda=(python=3.12 mpich=5.0.2 openssh=10.5p1 mpi4py=4.1.2 numpy=2.5.4)
