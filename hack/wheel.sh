#!/usr/bin/env bash
# Writes the Python SDK's wheel to dist/, and prints its name.
#
#   hack/wheel.sh     VERSION overrides Git's
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"
source "$ROOT/hack/version.sh"

(($# == 0)) || usage
"$ROOT/hack/tools.sh" sdk

# Python knows a few kinds of pre-release. Any other suffix, such as Git's count of commits, becomes a local version.
[[ $VERSION =~ ^v([0-9.]+(-(alpha|beta|rc|dev)(\.?[0-9]+)?)?)([-.](.+))?$ ]]
version=${BASH_REMATCH[1]}${BASH_REMATCH[6]:++${BASH_REMATCH[6]}}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$ROOT/sdk/python" "$work/source"
sed -i "s/^version = .*/version = \"$version\"/" "$work/source/pyproject.toml"
"$TOOLS/sdk/bin/python" -m pip wheel --quiet --no-index --no-deps --no-build-isolation --wheel-dir "$work" "$work/source" >&2
install -D -m 644 -t "$ROOT/dist" "$work"/*.whl
basename "$work"/*.whl
