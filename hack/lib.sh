# shellcheck shell=bash
# Sourced first by every script here: strict mode, the folders, and the way to fail.
set -euo pipefail
shopt -s inherit_errexit nullglob

ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
TRAINYARD_CACHE=$(realpath -m "${TRAINYARD_CACHE:-$HOME/.cache/trainyard}")
TOOLS=$TRAINYARD_CACHE/tools
export ROOT TOOLS TRAINYARD_CACHE CGO_ENABLED=0 PATH=$TRAINYARD_CACHE/bin:$PATH

# tool_folder NAME
# A version other than the pinned one has a link of its own, so clusters of several versions can run at the same time.
tool_folder() {
  local version=''
  case $1 in
    kubernetes) version=${KUBERNETES_VERSION:-} ;;
    jobset) version=${JOBSET_VERSION:-} ;;
    kueue) version=${KUEUE_VERSION:-} ;;
  esac
  echo "$TOOLS/$1${version:+@$version}"
}

[[ -z ${KUBERNETES_VERSION:-} ]] || PATH=$(tool_folder kubernetes)/bin:$PATH
[[ -z ${JOBSET_VERSION:-} ]] || PATH=$(tool_folder jobset)/bin:$PATH
[[ -z ${KUEUE_VERSION:-} ]] || PATH=$(tool_folder kueue)/bin:$PATH

say() { printf '%s\n' "$*" >&2; }

die() {
  say "error: $*"
  exit 1
}

# require PROGRAM HINT
require() { command -v "$1" >/dev/null || die "$1 is not installed: $2"; }

# Prints the comment that opens the running script.
usage() {
  sed -n -e '/^# shellcheck/q' -e '2,$s/^# \?//p' "$0" >&2
  exit 2
}
