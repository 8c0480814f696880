# shellcheck shell=bash
# Applying manifests, changed as far as a controller needs that runs on the host.

apply() { kubectl apply --server-side --force-conflicts "$@" >/dev/null; }

# Prints the objects that "-f FILE" or "-k FOLDER" holds, as a stream of JSON.
as_json() { kubectl create --dry-run=client --validate=false -o json "$@"; }

# point_webhooks_at URL [CA_FILE]
# Makes the webhooks in a stream of objects call URL instead of a Service.
point_webhooks_at() {
  jq --arg url "$1" --rawfile ca "${2:-/dev/null}" '(.webhooks[]?.clientConfig) |=
    {url: ($url + .service.path)} + if $ca == "" then {} else {caBundle: ($ca | @base64)} end'
}

# install_released TOOL NAMESPACE PREFIX FOLDER...
# Applies folders of a tool's manifests in a new namespace, with the prefix on every name.
install_released() {
  local manifests=$STATE/$1 folder
  mkdir -p "$manifests"
  for folder in "${@:4}"; do cp -r "$(tool_folder "$1")/manifests/$folder" "$manifests"; done
  jq -n --arg namespace "$2" --arg prefix "$3" '{namespace: $namespace, namePrefix: $prefix, resources: $ARGS.positional}' \
    --args "${@:4}" >"$manifests/kustomization.yaml"
  kubectl create namespace "$2" --dry-run=client -o json | apply -f -
  apply -k "$manifests"
}
