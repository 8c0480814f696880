# shellcheck shell=bash disable=SC2154 # cluster.sh sets the options.
# Nodes played by kwok. stages.yaml says how they and their pods behave.

SIMULATED_LABEL=test.trainyard.dev/simulated

prepare_simulated() { "$ROOT/hack/tools.sh" kubernetes jobset kwok; }

start_simulated_nodes() {
  spawn kwok env "KWOK_WORKDIR=$STATE/kwok" kwok --kubeconfig "$KUBECONFIG" --config "$ROOT/hack/cluster/stages.yaml" \
    --manage-nodes-with-label-selector "$SIMULATED_LABEL" --node-lease-duration-seconds "$(node_lease_seconds)" \
    --cidr 10.89.0.0/16
  ((nodes > 0)) || return 0
  jq -n --argjson nodes "$nodes" --arg simulated "$SIMULATED_LABEL" '
    {cpu: "32", memory: "256Gi", pods: "110", "nvidia.com/gpu": "8"} as $size | range($nodes) | "node-\(. + 1)" | {
      apiVersion: "v1", kind: "Node",
      metadata: {name: ., labels: {($simulated): "true", "kubernetes.io/hostname": ., "kubernetes.io/os": "linux"}},
      status: {capacity: $size, allocatable: $size}
    }' | kubectl create --validate=false -f - >/dev/null
}
