#!/usr/bin/env bash
# Writes the deep-copy code, the CRDs and the API reference from the API types.
#
#   hack/generate.sh [--check]     --check changes nothing, and fails if a file is out of date
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

API=pkg/apis/trainyard/v1alpha1
CRDS=manifests/base/crds

# generate CODE_FOLDER CRD_FOLDER DOC_FOLDER
generate() {
  "$ROOT/hack/tools.sh" controller-gen
  controller-gen object crd:generateEmbeddedObjectMeta=true paths=./pkg/apis/... "output:object:dir=$1" "output:crd:dir=$2"
  go run ./hack/crds "$2"/trainyard.dev_*.yaml
  go run ./hack/apidoc "$API" >"$3/api.md"
}

cd "$ROOT"
case ${1:-} in
  '') generate "$API" "$CRDS" docs ;;
  --check)
    fresh=$(mktemp -d)
    trap 'rm -rf "$fresh"' EXIT
    generate "$fresh" "$fresh/crds" "$fresh"
    if ! diff -q "$fresh/zz_generated.deepcopy.go" "$API" || ! diff -q "$fresh/api.md" docs ||
      ! diff -q --exclude kustomization.yaml --exclude '*.go' "$fresh/crds" "$CRDS"; then
      die 'generated files are out of date: run "make generate"'
    fi
    ;;
  *) usage ;;
esac
