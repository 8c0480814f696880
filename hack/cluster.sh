#!/usr/bin/env bash
# Runs a local Kubernetes cluster with JobSet, without Docker.
#
#   hack/cluster.sh up [OPTION...]
#       --real                kubelets and containerd, in namespaces of their own (needs root); else kwok plays the nodes
#       --nodes N             default 2
#       --gpu-nodes N         only the last N have GPUs, and a taint for that; else every simulated node has 8, and no taint
#       --shared-storage      make the default StorageClass "shared" (ReadWriteMany), and not "disk" (ReadWriteOnce, in one zone)
#       --node-grace SECONDS  how long a silent node stays Ready; default 50
#       --elastic-jobset      turn on JobSet's ElasticJobSet gate
#       --environment NAME    real only, repeatable: let hack/environments/NAME.sh stand in for its images
#       --dns-cache SECONDS   real only: cache DNS answers, as many clusters do
#       --owner PID           go down when that process ends
#   hack/cluster.sh down                       also copies the logs to $TRAINYARD_LOGS, if that is set
#   hack/cluster.sh status                     prints "real" or "simulated"; fails if the cluster is not running
#   hack/cluster.sh install                    builds Trainyard's controller and applies its manifests
#   hack/cluster.sh controller [FLAG...]       starts that controller, in place of any that runs
#   hack/cluster.sh kueue [--no-external-framework] [JSON]
#                                              starts or restarts Kueue, with JSON merged into its configuration
#   hack/cluster.sh gang-schedulers            starts or restarts Coscheduling and Volcano
#   hack/cluster.sh peer                       starts or restarts Kubeflow Trainer, for the benchmarks
#   hack/cluster.sh restart-apiserver [FLAG...]
#                                              kills the API server, and starts it again with these flags added
#   hack/cluster.sh power-off|power-on NODE    real only; the nodes are node-1, node-2 and so on
#   hack/cluster.sh cut-off NODE               real only: takes a node off the network until it is powered off
#   hack/cluster.sh import TARBALL             real only: loads an image into every node that is on
#   hack/cluster.sh run COMMAND...             runs a command on the cluster's network, as its administrator
#   hack/cluster.sh spawn NAME COMMAND...      the same in the background, until "stop NAME" or "down"
#   hack/cluster.sh port NAME                  prints a port that is kept for NAME until "down"
#   hack/cluster.sh stop NAME [SIGNAL]         ends a process, such as "controller"; the default signal is KILL
#
# TRAINYARD_CLUSTER names the state folder (default: $TRAINYARD_CACHE/cluster); each cluster needs its own.
# It holds kubeconfig, log/NAME.log, log/audit.jsonl (the requests of Trainyard and its peer) and volumes/.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

STATE=$(realpath -m "${TRAINYARD_CLUSTER:-$TRAINYARD_CACHE/cluster}")
export STATE TRAINYARD_CLUSTER=$STATE KUBECONFIG=$STATE/kubeconfig KUBECACHEDIR=$STATE/kubectl-cache

source "$ROOT/hack/cluster/processes.sh"
source "$ROOT/hack/cluster/control-plane.sh"
source "$ROOT/hack/cluster/simulated.sh"
source "$ROOT/hack/cluster/cgroups.sh"
source "$ROOT/hack/cluster/real.sh"
source "$ROOT/hack/cluster/node-config.sh"
source "$ROOT/hack/cluster/images.sh"
source "$ROOT/hack/cluster/objects.sh"
source "$ROOT/hack/cluster/cloud.sh"
source "$ROOT/hack/cluster/addons.sh"
source "$ROOT/hack/cluster/gangs.sh"
source "$ROOT/hack/cluster/trainyard.sh"
source "$ROOT/hack/cluster/peer.sh"

kind=simulated nodes=2 gpu_nodes=0 default_class=disk node_grace=50 elastic_jobset=false environments=() dns_cache=0 owner=0

parse_options() {
  while (($# > 0)); do
    case $1 in
      --real) kind=real ;;
      --shared-storage) default_class=shared ;;
      --elastic-jobset) elastic_jobset=true ;;
      --environment) environments+=("${2:?$1 needs a name}") && shift ;;
      --nodes | --gpu-nodes | --node-grace | --dns-cache | --owner)
        [[ ${2:-} =~ ^(0|[1-9][0-9]*)$ ]] || die "$1 needs a whole number"
        local setting=${1#--}
        printf -v "${setting/-/_}" %s "$2"
        shift
        ;;
      *) die "unknown option \"$1\"" ;;
    esac
    shift
  done
  ((gpu_nodes <= nodes)) || die "--gpu-nodes must be at most --nodes"
  ((node_grace >= 5)) || die "--node-grace must be at least 5"
  [[ $kind == real ]] || ((${#environments[@]} + dns_cache == 0)) || die "--environment and --dns-cache need --real"
}

up() {
  parse_options "$@"
  require openssl "install your distribution's openssl package"
  require curl "install your distribution's curl package"
  ! running apiserver || die "a cluster is already running in $STATE"
  "prepare_$kind"
  down
  mkdir -p "$STATE"/{log,run,ports,volumes}
  chmod 700 "$STATE"
  echo "$kind" >"$STATE/kind"
  trap down EXIT
  ((owner == 0)) || spawn watchdog "$ROOT/hack/cluster/watchdog.sh" "$owner"
  [[ $kind == simulated ]] || start_network
  start_control_plane
  "start_${kind}_nodes"
  spawn provisioner "$ROOT/hack/cluster/provisioner.sh" "$default_class"
  start_jobset
  ((nodes == 0)) || await apiserver nodes_ready
  set_up_gpu_nodes
  create_restricted_namespace
  await provisioner kubectl get storageclass shared
  await controller-manager kubectl get serviceaccount default
  trap - EXIT
}

nodes_ready() {
  kubectl get nodes -o json | jq -e --argjson nodes "$nodes" \
    '[.items[] | select(.spec.taints == null) | .status.conditions[]? | select(.type == "Ready" and .status == "True")] | length == $nodes'
}

down() (
  # An interrupted script and the watchdog may both get here.
  { exec {lock}<"$STATE"; } 2>/dev/null || exit 0
  flock "$lock"
  [[ -n $(ls -A "$STATE" 2>/dev/null) ]] || exit 0
  [[ -f $STATE/kind && -d $STATE/log ]] || die "$STATE is neither empty nor a cluster's state folder"
  stop_all
  remove_cgroups .
  release_ports
  if [[ -n ${TRAINYARD_LOGS:-} ]]; then
    mkdir -p "$TRAINYARD_LOGS"
    cp -rT "$STATE/log" "$TRAINYARD_LOGS/${STATE##*/}"
  fi
  rm -rf "$STATE"
)

action=${1:-}
shift || usage
case $action in
  up | down) ;;
  status | install | controller | kueue | gang-schedulers | peer | restart-apiserver | power-off | power-on | cut-off | import | run | spawn | port | stop)
    running apiserver || die "no cluster is running in $STATE"
    kind=$(<"$STATE/kind")
    ;;&
  power-off | power-on | cut-off | import) [[ $kind == real ]] || die "$action needs a real cluster" ;;&
  power-off | power-on | cut-off | import | run | spawn | port | stop) (($# > 0)) || usage ;;
esac
case $action in
  up) up "$@" ;;
  down) down ;;
  status) echo "$kind" ;;
  install) install_trainyard ;;
  controller) start_controller "$@" ;;
  kueue) start_kueue "$@" ;;
  gang-schedulers) start_gang_schedulers ;;
  peer) start_peer ;;
  restart-apiserver) stop apiserver && start_apiserver "$@" ;;
  power-off) power_off "$1" ;;
  power-on) power_on "$1" ;;
  cut-off) cut_off "$1" ;;
  import) import_image "$1" ;;
  run) find_network && exec "${enter[@]}" "$@" ;;
  spawn) spawn_inside "$@" ;;
  port) port "$1" ;;
  stop) stop "$@" ;;
  *) usage ;;
esac
