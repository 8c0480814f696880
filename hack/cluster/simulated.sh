# shellcheck shell=bash disable=SC2154 # cluster.sh sets the options.
# Nodes played by kwok. stages.yaml says how they and their pods behave.

SIMULATED_LABEL=test.trainyard.dev/simulated

prepare_simulated() { "$ROOT/hack/tools.sh" kubernetes jobset kwok; }

start_simulated_nodes() {
  spawn kwok env "KWOK_WORKDIR=$STATE/kwok" kwok --kubeconfig "$KUBECONFIG" --config "$ROOT/hack/cluster/stages.yaml" \
    --manage-nodes-with-label-selector "$SIMULATED_LABEL" --node-lease-duration-seconds "$(node_lease_seconds)" \
    --cidr 10.89.0.0/16
  ((nodes > 0)) || return 0
  local number
  for ((number = 1; number <= nodes; number++)); do echo "node-$number $(zone_of "$number")"; done | jq -R --arg simulated "$SIMULATED_LABEL" '
    {cpu: "32", memory: "256Gi", pods: "110", "nvidia.com/gpu": "8"} as $size | split(" ") as [$name, $zone] | {
      apiVersion: "v1", kind: "Node",
      metadata: {name: $name, labels: {($simulated): "true", "kubernetes.io/hostname": $name, "kubernetes.io/os": "linux", "topology.kubernetes.io/zone": $zone}},
      status: {capacity: $size, allocatable: $size}
    }' | kubectl create --validate=false -f - >/dev/null
}
