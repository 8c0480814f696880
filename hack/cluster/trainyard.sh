# shellcheck shell=bash disable=SC2154 # cluster.sh sets the options.
# Trainyard's controller, run as a host process with the rights of its shipped ServiceAccount.

# copy_program NAME FOLDER builds cmd/NAME.
copy_program() {
  require go "see https://go.dev/doc/install"
  mkdir -p "$2"
  # "go run" links only if the code has changed, where "go build" would for every new cluster.
  CGO_ENABLED=0 go run -C "$ROOT" -exec "cp --remove-destination -t '$2'" "./cmd/$1"
}

install_trainyard() {
  local base=$ROOT/manifests/base
  copy_program trainyard-controller "$STATE/bin"
  apply -k "$base/crds"
  apply -k "$base/rbac"
  await apiserver kubectl get trainjobs.trainyard.dev,trainingruntimes.trainyard.dev,clustertrainingruntimes.trainyard.dev
  apply -k "$base/runtimes"
  as_json -k "$base/webhook" | point_webhooks_at "https://localhost:$(port controller-webhook)" | apply -f -
  write_service_account_kubeconfig "$STATE/controller.kubeconfig" trainyard-system trainyard-controller
}

# The flags given come last, so they override the defaults.
start_controller() {
  [[ -f $STATE/controller.kubeconfig ]] || die "Trainyard is not installed: run \"hack/cluster.sh install\" first"
  # Simulated pods run no agent, which a controller that served agents would report as a fault.
  local agents=(--agent-bind-address=0)
  [[ $kind == simulated ]] || agents=(--agent-{bind-,}"address=$BRIDGE_IP:$(port controller-agents)")
  stop controller
  mkdir -p "$STATE/tmp"
  spawn_inside controller env "TMPDIR=$STATE/tmp" "KUBECONFIG=$STATE/controller.kubeconfig" "$STATE/bin/trainyard-controller" \
    "--kubeconfig=$STATE/controller.kubeconfig" --namespace=trainyard-system --leader-elect=false --enable-webhook=true \
    "--webhook-bind-address=127.0.0.1:$(port controller-webhook)" --metrics-bind-address=0 \
    "--health-probe-bind-address=127.0.0.1:$(port controller-health)" "${agents[@]}" "$@"
  await controller ready controller-health
}
