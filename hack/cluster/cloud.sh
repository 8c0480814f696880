# shellcheck shell=bash disable=SC2154 # cluster.sh sets the options.
# What a cloud's cluster has, and a bare one lacks: zones, tainted GPU nodes, and a namespace at the level "restricted".
# provisioner.sh has the storage.

# zone_of NUMBER
zone_of() { echo "zone-$((2 - $1 % 2))"; }

# Leaves GPUs to the last nodes alone. The admission plugin ExtendedResourceToleration lets a pod that asks for one pass their taint.
set_up_gpu_nodes() {
  local number gpus
  ((gpu_nodes > 0)) || return 0
  for ((number = 1; number <= nodes; number++)); do
    gpus=null
    if ((number > nodes - gpu_nodes)); then
      gpus='"8"'
      kubectl label node "node-$number" test.trainyard.dev/gpu=true
      kubectl taint node "node-$number" nvidia.com/gpu=present:NoSchedule
    fi
    kubectl patch node "node-$number" --subresource status --type merge \
      --patch "{\"status\": {\"capacity\": {\"nvidia.com/gpu\": $gpus}, \"allocatable\": {\"nvidia.com/gpu\": $gpus}}}"
  done >/dev/null
}

create_restricted_namespace() {
  jq -n '{apiVersion: "v1", kind: "Namespace", metadata: {name: "restricted", labels: {"pod-security.kubernetes.io/enforce": "restricted"}}}' | apply -f -
}
