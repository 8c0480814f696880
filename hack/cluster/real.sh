# shellcheck shell=bash disable=SC2154 # cluster.sh sets the options.
# Real nodes. The whole cluster shares one private network namespace, where a bridge joins the pods.

BRIDGE_IP=10.88.0.1
API_SERVICE_IP=10.96.0.1

prepare_real() {
  ((EUID == 0)) || die "real nodes need root"
  ((nodes <= 250)) || die "a real cluster has at most 250 nodes"
  require ip "install your distribution's iproute2 package"
  [[ ! "$STATE:$TOOLS:$ROOT" =~ (^|:)/(run|var/lib|var/log)/ ]] ||
    die "nodes have their own /run, /var/lib and /var/log: keep the checkout, the cache and the state folder elsewhere"
  "$ROOT/hack/tools.sh" kubernetes jobset node "${environments[@]}"
}

has_own_network() { [[ $(readlink "/proc/$(pid_of network)/ns/net") == net:* && ! /proc/$(pid_of network)/ns/net -ef /proc/self/ns/net ]]; }

start_network() {
  local api
  api=$(port apiserver)
  spawn network unshare --net sleep infinity
  await network has_own_network
  # A bridge with no address of its own would change it as pods come and go.
  inside ip -batch - <<IP
link set lo up
link add pods address 02:54:59:00:00:01 type bridge
address add $BRIDGE_IP/16 dev pods
address add $API_SERVICE_IP/32 dev pods
link set pods up
IP
  # The host's loopback reaches the API server through a socket file, so one kubeconfig works on both sides.
  # Its path is relative because a socket's path is limited to 108 bytes.
  spawn_inside relay-in env -C "$STATE" socat UNIX-LISTEN:api.sock,fork,backlog=128 "TCP:127.0.0.1:$api,nodelay"
  spawn relay-out env -C "$STATE" socat "TCP-LISTEN:$api,bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=128" UNIX-CONNECT:api.sock
  # There is no kube-proxy. Headless Services need none, and this serves the one address that pods expect.
  spawn_inside relay-service socat "TCP-LISTEN:443,bind=$API_SERVICE_IP,fork,nodelay,backlog=128" "TCP:127.0.0.1:$api,nodelay"
}

start_dns() {
  local ttl=5 cache=
  ((dns_cache == 0)) || ttl=$dns_cache cache="cache $dns_cache"
  cat >"$STATE/Corefile" <<COREFILE
. {
  bind $BRIDGE_IP
  errors
  kubernetes cluster.local in-addr.arpa {
    kubeconfig "$KUBECONFIG" local
    ttl $ttl
  }
  $cache
}
COREFILE
  spawn_inside coredns coredns -conf "$STATE/Corefile"
}

start_real_nodes() {
  local number
  start_dns
  create_cgroups
  write_images
  for ((number = 1; number <= nodes; number++)); do configure_node "$number"; done
  for ((number = 1; number <= nodes; number++)); do boot "node-$number"; done
  for ((number = 1; number <= nodes; number++)); do await "node-$number" kubectl get node "node-$number"; done
}

known_node() { [[ $1 =~ ^node-[0-9]+$ && -d $STATE/$1 ]] || die "this cluster has no node \"$1\""; }

boot() {
  local cgroups
  cgroups=$(create_node_cgroups "$1")
  # shellcheck disable=SC2016 # The new shell expands these.
  spawn_inside "$1" bash -ec 'while read -r cgroup; do echo $$ >"$cgroup/cgroup.procs"; done <<<"$0" && exec "$@"' "$cgroups" \
    unshare --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc "$ROOT/hack/cluster/node-init.sh" "$1"
}

# Ending a PID namespace's first process ends every other one in it, with no warning to any.
power_off() {
  known_node "$1"
  stop "$1"
  remove_cgroups "$1"
}

# The kubelets share the API server's network, so this one is frozen instead. Its pods run on, and keep their volumes.
cut_off() {
  known_node "$1"
  on_node "$1" pkill -STOP --exact kubelet
  on_node "$1" ip -all netns exec ip link set eth0 down >/dev/null
}

power_on() {
  known_node "$1"
  ! running "$1" || return 0
  rm -f "$STATE/$1/booted"
  boot "$1"
  await "$1" test -e "$STATE/$1/booted"
  await "$1" kubectl wait --for=condition=Ready "node/$1" --timeout=2s
}

# on_node NODE COMMAND...
on_node() { nsenter --target "$(pgrep --parent "$(pid_of "$1")")" --mount --pid --net "${@:2}"; }
