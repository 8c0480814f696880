# shellcheck shell=bash
# Sourced by the scripts that build a release: its version, and how the programs come to know it.

VERSION=${VERSION:-$(git -C "$ROOT" describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || sed -n 's/^version: /v/p' "$ROOT/charts/trainyard/Chart.yaml")}
[[ $VERSION =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]] || die "VERSION is \"$VERSION\"; write it as v1.2.3 or v1.2.3-rc.1"

# build_release GO_BUILD_ARGUMENT...
build_release() { go build -C "$ROOT" -ldflags "-s -w -X github.com/trainyard-dev/trainyard/internal/version.version=$VERSION" "$@"; }
