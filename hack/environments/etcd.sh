# shellcheck shell=bash disable=SC2034
images=(registry.k8s.io/etcd:3.5.21-0)
conda=(etcd=3.4.16)
