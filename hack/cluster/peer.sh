# shellcheck shell=bash
# Kubeflow Trainer, the peer that the benchmarks compare Trainyard with. It runs as a host process, like Trainyard's controller.

install_peer() {
  local certificates=$STATE/peer/k8s-webhook-server/serving-certs
  install_released peer kubeflow-system "" crds rbac
  await apiserver kubectl get trainjobs.trainer.kubeflow.org,clustertrainingruntimes.trainer.kubeflow.org
  apply -f "$TOOLS/peer/manifests/runtimes/torch_distributed.yaml"
  # It reads its certificate from controller-runtime's default folder.
  mkdir -p "$certificates"
  cp "$STATE"/tls.{crt,key} "$certificates"
  write_service_account_kubeconfig "$STATE/peer.kubeconfig" kubeflow-system kubeflow-trainer-controller-manager
}

# Prints the released configuration, changed only as far as a host process needs.
peer_config() {
  local changes
  changes=$(jq -n --argjson webhook "$(port peer-webhook)" --arg health "127.0.0.1:$(port peer-health)" '{
    leaderElection: {leaderElect: false}, certManagement: {enable: false}, metrics: {bindAddress: "0"},
    webhook: {host: "127.0.0.1", port: $webhook}, health: {healthProbeBindAddress: $health}
  }')
  kubectl patch --local --type merge --patch "$changes" -o json -f "$TOOLS/peer/manifests/manager/controller_manager_config.yaml"
}

start_peer() {
  "$ROOT/hack/tools.sh" peer
  [[ -f $STATE/peer.kubeconfig ]] || install_peer
  peer_config >"$STATE/peer.json"
  stop peer
  spawn_inside peer env "TMPDIR=$STATE/peer" trainer-controller-manager --kubeconfig "$STATE/peer.kubeconfig" --config "$STATE/peer.json"
  await peer ready peer-health
  as_json -k "$TOOLS/peer/manifests/webhook" | point_webhooks_at "https://127.0.0.1:$(port peer-webhook)" "$STATE/tls.crt" | apply -f -
}
