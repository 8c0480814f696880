# shellcheck shell=bash disable=SC2154 # cluster.sh sets the options.
# etcd, the API server, the controller manager and the scheduler.

# write_kubeconfig FILE TOKEN
write_kubeconfig() {
  jq -n --arg server "https://127.0.0.1:$(port apiserver)" --rawfile ca "$STATE/tls.crt" --arg token "$2" '{
    apiVersion: "v1", kind: "Config", "current-context": "local",
    clusters: [{name: "local", cluster: {server: $server, "certificate-authority-data": ($ca | @base64)}}],
    users: [{name: "local", user: {token: $token}}],
    contexts: [{name: "local", context: {cluster: "local", user: "local"}}]
  }' >"$1"
}

# write_service_account_kubeconfig FILE NAMESPACE NAME
write_service_account_kubeconfig() {
  local token
  token=$(kubectl create token --namespace "$2" "$3" --duration 720h)
  write_kubeconfig "$1" "$token"
}

# One self-signed certificate serves the API server and the add-ons' webhooks, and its key signs tokens.
write_credentials() {
  local token
  openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=trainyard-test \
    -addext "subjectAltName=IP:127.0.0.1,IP:$BRIDGE_IP,IP:$API_SERVICE_IP,DNS:kubernetes.default.svc" \
    -keyout "$STATE/tls.key" -out "$STATE/tls.crt" 2>"$STATE/log/openssl.log" || die "$(<"$STATE/log/openssl.log")"
  token=$(openssl rand -hex 24)
  echo "$token,admin,admin,system:masters" >"$STATE/tokens.csv"
  write_kubeconfig "$KUBECONFIG" "$token"
}

etcd_url() { echo "http://127.0.0.1:$(port etcd)"; }

# shellcheck disable=SC2120 # Only cluster.sh passes flags.
start_apiserver() {
  local network=(--bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none)
  # With no kube-proxy, the API server must call a webhook's pod rather than its Service.
  [[ $kind == simulated ]] || network=(--advertise-address "$BRIDGE_IP" --enable-aggregator-routing)
  # This etcd is too old for streamed lists. Left on, they fail in a way that makes clients retry instead of falling back.
  # The API server is most of a test's processor time, so it may trade memory for fewer garbage collections.
  spawn_inside apiserver env GOGC=400 GOMEMLIMIT=2GiB kube-apiserver "${network[@]}" \
    --secure-port "$(port apiserver)" --etcd-servers "$(etcd_url)" \
    --tls-cert-file "$STATE/tls.crt" --tls-private-key-file "$STATE/tls.key" \
    --token-auth-file "$STATE/tokens.csv" --authorization-mode RBAC \
    --feature-gates WatchList=false --enable-admission-plugins OwnerReferencesPermissionEnforcement,ExtendedResourceToleration \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file "$STATE/tls.key" --service-account-signing-key-file "$STATE/tls.key" \
    --service-cluster-ip-range "${API_SERVICE_IP%.*}.0/16" --kubelet-preferred-address-types InternalIP \
    --audit-policy-file "$ROOT/hack/cluster/audit-policy.yaml" --audit-log-path "$STATE/log/audit.jsonl" \
    --audit-log-maxsize 4096 "$@"
  await apiserver ready apiserver https
}

start_control_plane() {
  write_credentials
  spawn_inside etcd etcd --data-dir "$STATE/etcd" --unsafe-no-fsync --listen-client-urls "$(etcd_url)" \
    --advertise-client-urls "$(etcd_url)" --listen-peer-urls "http://127.0.0.1:$(port etcd-peer)"
  start_apiserver

  local client=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 --kube-api-qps 500 --kube-api-burst 1000)
  spawn_inside controller-manager kube-controller-manager "${client[@]}" \
    --service-account-private-key-file "$STATE/tls.key" --root-ca-file "$STATE/tls.crt" \
    --flex-volume-plugin-dir "$STATE/volume-plugins" --node-monitor-grace-period "${node_grace}s"
  spawn_inside scheduler kube-scheduler "${client[@]}"
}

# Nodes renew their lease four times in this period, which keeps Kubernetes' own ratio to the grace period.
node_lease_seconds() { echo $((node_grace * 4 / 5)); }
