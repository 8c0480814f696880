#!/usr/bin/env bash
# Starts a cluster with Trainyard running in it: a real one for root, a simulated one for anybody else.
#
#   hack/playground.sh [OPTION...]     the options of "hack/cluster.sh up"
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

cluster=$ROOT/hack/cluster.sh
require go "see https://go.dev/doc/install"
if ((EUID == 0)); then
  say "Starting a cluster with real nodes"
  "$cluster" up --real --environment torch "$@"
else
  say "Starting a cluster with simulated nodes: its pods run no program. As root, they would run for real."
  "$cluster" up "$@"
fi

trap '"$cluster" down' EXIT
say "Building and starting Trainyard"
"$cluster" install
"$cluster" controller
trap - EXIT

state=$(realpath "${TRAINYARD_CLUSTER:-$TRAINYARD_CACHE/cluster}")
say "The cluster is up. To use it from a shell:"
say "  export KUBECONFIG=${state@Q}/kubeconfig PATH=${TRAINYARD_CACHE@Q}/bin:\$PATH"
