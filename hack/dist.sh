#!/usr/bin/env bash
# Writes a release to dist/: an archive of the command line for each platform, the chart, the Python SDK's wheel, and their checksums.
#
#   hack/dist.sh [OS/ARCH...]     VERSION overrides Git's
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"
source "$ROOT/hack/version.sh"

(($# > 0)) || set -- {linux,darwin}/{amd64,arm64} windows/amd64
for platform in "$@"; do [[ $platform =~ ^[a-z0-9]+/[a-z0-9]+$ ]] || usage; done
"$ROOT/hack/tools.sh" helm

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$ROOT/dist"
cd "$ROOT/dist"
files=()
for platform in "$@"; do
  name=trainyard_${VERSION}_${platform/\//_}
  GOOS=${platform%/*} GOARCH=${platform#*/} build_release -o "$work/$name/" ./cmd/trainyard
  cp "$ROOT/LICENSE" "$work/$name"
  tar -C "$work" --owner 0 --group 0 -czf "$name.tar.gz" "$name"
  files+=("$name.tar.gz")
done
helm package "$ROOT/charts/trainyard" --version "${VERSION#v}" --app-version "$VERSION" >/dev/null
wheel=$(VERSION=$VERSION "$ROOT/hack/wheel.sh")
sha256sum "${files[@]}" "trainyard-${VERSION#v}.tgz" "$wheel" | tee checksums.txt
