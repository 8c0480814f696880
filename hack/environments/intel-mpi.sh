# shellcheck shell=bash disable=SC2034
# shellcheck source=/dev/null
source "$ROOT/hack/environments/mpi.sh"
images=(example.com/intel-mpi:1)
conda=(python=3.12 impi_rt=2021.17.0 openssh=10.5p1 mpi4py=4.1.1 numpy=2.5.4)
