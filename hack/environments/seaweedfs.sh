# shellcheck shell=bash disable=SC2034
# hack/tools.sh has its packages, because tests also run it outside a cluster.
images=(chrislusf/seaweedfs:4.18)
