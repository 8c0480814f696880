# shellcheck shell=bash disable=SC2034
images=(mpioperator/openmpi:v0.7.0 example.com/mpi-train:1)
conda=(python=3.12 openmpi=5.0.11 openssh=10.5p1 mpi4py=4.1.2 numpy=2.5.4)

# What installing sshd from a distribution's package would add.
prepare_image() {
  echo 'sshd:x:100:65534::/var/empty:/usr/sbin/nologin' >>"$1/etc/passwd"
  mkdir -p "$1/var/empty"
}
