# shellcheck shell=bash disable=SC2154 # cluster.sh sets the options.
# The released JobSet and Kueue controllers, run as host processes.

# Prints the settings that JobSet and Kueue spell alike.
manager_config() {
  jq -n --arg certs "$STATE" --argjson webhook "$(port "$1-webhook")" --arg health "127.0.0.1:$(port "$1-health")" '{
    kind: "Configuration", leaderElection: {leaderElect: false}, clientConnection: {qps: 500, burst: 500},
    webhook: {host: "127.0.0.1", port: $webhook, certDir: $certs},
    metrics: {bindAddress: "0"}, health: {healthProbeBindAddress: $health}
  }'
}

start_jobset() {
  local manifests
  manifests=$(tool_folder jobset)/manifests
  apply -f "$manifests/crd/bases"
  await apiserver kubectl get jobsets
  manager_config jobset | jq --argjson elastic "$elastic_jobset" '. + {
    apiVersion: "config.jobset.x-k8s.io/v1alpha1", internalCertManagement: {enable: false}, featureGates: {ElasticJobSet: $elastic}
  }' >"$STATE/jobset.json"
  spawn_inside jobset jobset --config "$STATE/jobset.json" --zap-devel=false
  as_json -k "$manifests/webhook" | jq 'select(.webhooks) | .metadata.name = "jobset"' |
    point_webhooks_at "https://127.0.0.1:$(port jobset-webhook)" "$STATE/tls.crt" | apply -f -
  await jobset ready jobset-health
}

# Kueue runs under its released RBAC, so what it may read of TrainJobs is what Trainyard's manifests grant.
install_kueue() {
  local url
  url=https://127.0.0.1:$(port kueue-webhook)
  install_released kueue kueue-system kueue- rbac internalcert
  # Kueue starts only if its CRDs name a conversion webhook. With one version left, that is never called.
  as_json -f "$(tool_folder kueue)/manifests/crd/bases" | jq --arg url "$url/convert" '.spec.versions |= map(select(.storage)) |
    .spec.conversion = {strategy: "Webhook", webhook: {conversionReviewVersions: ["v1"], clientConfig: {url: $url}}}' | apply -f -
  await apiserver kubectl get workloads
  write_service_account_kubeconfig "$STATE/kueue.kubeconfig" kueue-system kueue-controller-manager
}

start_kueue() {
  local external='["TrainJob.v1alpha1.trainyard.dev"]'
  if [[ ${1:-} == --no-external-framework ]]; then external='[]' && shift; fi
  "$ROOT/hack/tools.sh" kueue
  # Without its own certificate management Kueue reads files under /etc. With it, it still serves what is in certDir.
  manager_config kueue | jq --argjson external "$external" --argjson extra "${1:-"{}"}" '. + {
    apiVersion: "config.kueue.x-k8s.io/v1beta2", namespace: "kueue-system", internalCertManagement: {enable: true},
    featureGates: {VisibilityOnDemand: false},
    integrations: {frameworks: ["batch/job", "jobset.x-k8s.io/jobset"], externalFrameworks: $external}
  } | . * $extra' >"$STATE/kueue.json"
  [[ -f $STATE/kueue.kubeconfig ]] || install_kueue
  stop kueue
  spawn_inside kueue kueue --kubeconfig "$STATE/kueue.kubeconfig" --config "$STATE/kueue.json"
  await kueue ready kueue-health
  # Under their released names, Kueue would put a CA into these that did not sign what it serves.
  as_json -f "$(tool_folder kueue)/manifests/webhook/manifests.yaml" | jq '.metadata.name = "kueue" |
    .webhooks |= map(select(.name | test("^[mv](clusterqueue|cohort|job|jobset|resourceflavor|workload)[.]")))' |
    point_webhooks_at "https://127.0.0.1:$(port kueue-webhook)" "$STATE/tls.crt" | apply -f -
}
