#!/usr/bin/env bash
# Installs pinned tools, unless they are there already.
#
#   hack/tools.sh NAME...
#
# NAME is a row of the table in this file, or a file of hack/environments without its ending.
# Each goes to $TRAINYARD_CACHE/tools/NAME, and the table's programs are linked from $TRAINYARD_CACHE/bin.
# TRAINYARD_CACHE defaults to ~/.cache/trainyard.
#
# KUBERNETES_VERSION (such as 1.32.3), JOBSET_VERSION and KUEUE_VERSION (such as v0.13.0) choose another version, for this
# script and for the clusters. It goes to tools/NAME@VERSION, and leaves the pinned version and its links as they are.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

# Their CRDs are tools of their own, which need no build.
COSCHEDULING=sigs.k8s.io/scheduler-plugins@v0.34.7 VOLCANO=volcano.sh/volcano@v1.14.1

# Says what to install for NAME, and which of its programs to link.
recipe() {
  case $1 in
    kubernetes)
      conda=(kubernetes-{server,client}"=${KUBERNETES_VERSION:-1.34.3}" etcd=3.4.16 jq=1.8.2)
      programs=(etcd kube-apiserver kube-controller-manager kube-scheduler kubectl jq)
      ;;
    node)
      conda=(kubernetes-node=1.34.3 runc=1.4.1 cni-plugins=1.3.0 coredns=1.8.4 socat=1.8.1.3)
      # conda-forge has neither, and a distribution serves only its current version, so these two can't be pinned.
      debs=(containerd busybox-static)
      programs=(kubelet runc coredns socat containerd containerd-shim-runc-v2 ctr busybox)
      ;;
    jobset) module=sigs.k8s.io/jobset@${JOBSET_VERSION:-v0.12.0} package=. manifests=config/components programs=(jobset) ;;
    kueue) module=sigs.k8s.io/kueue@${KUEUE_VERSION:-v0.17.8} package=cmd/kueue manifests=config/components programs=(kueue) ;;
    kwok) module=sigs.k8s.io/kwok@v0.8.0 package=cmd/kwok programs=(kwok) ;;
    peer)
      module=github.com/kubeflow/trainer/v2@v2.4.0 package=cmd/trainer-controller-manager manifests=manifests/base
      programs=(trainer-controller-manager)
      # It needs a newer Go than Trainyard does, which Go fetches itself.
      export GOTOOLCHAIN=go1.27.3
      ;;
    cert-manager-crds) module=github.com/cert-manager/cert-manager@v1.21.3 manifests=deploy/crds ;;
    coscheduling-crds) module=$COSCHEDULING manifests=config/crd/bases ;;
    volcano-crds) module=$VOLCANO manifests=config/crd/volcano/bases ;;
    gang-schedulers)
      # One module builds both, so that Kubernetes' own scheduler is compiled once.
      kubernetes=1.34.3
      schedulers=("coscheduling=$COSCHEDULING" "volcano=$VOLCANO")
      replacements=("volcano.sh/apis@${VOLCANO#*@}")
      programs=(coscheduling volcano)
      ;;
    controller-gen) module=sigs.k8s.io/controller-tools@v0.22.0 package=cmd/controller-gen programs=(controller-gen) ;;
    govulncheck) module=golang.org/x/vuln@v1.10.0 package=cmd/govulncheck programs=(govulncheck) ;;
    # What examples/finetune needs beyond the environment torch, for a package index in the test cluster.
    wheels) conda=(python=3.12 pip) wheels=(transformers==5.27.1) ;;
    helm) conda=(kubernetes-helm=4.2.0) programs=(helm) ;;
    prometheus) conda=(prometheus=2.34.0) programs=(prometheus) ;;
    seaweedfs) conda=(seaweedfs=4.18) programs=(weed) ;;
    golangci-lint) conda=(golangci-lint=2.12.2) programs=(golangci-lint) ;;
    shellcheck) conda=(shellcheck=0.11.0) programs=(shellcheck) ;;
    ruff) conda=(ruff=0.16.9) programs=(ruff) ;;
    mypy) conda=(python=3.11 mypy=2.3.0) programs=(mypy) ;;
    # What builds, checks and tests sdk/python, on the oldest Python that it supports.
    sdk)
      conda=(python=3.10 pip)
      pip=(kubeflow==0.5.0 tqdm==4.70.2 types-tqdm==4.70.0.20261227 hatchling==1.33.0 pytest==9.2.0 ipykernel==7.3.0)
      ;;
    *)
      [[ -f $ROOT/hack/environments/$1.sh ]] || die "no tool or environment is called \"$1\""
      # shellcheck source=/dev/null
      source "$ROOT/hack/environments/$1.sh"
      ;;
  esac
}

from_conda() {
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${conda[@]}"
}

# Frameworks set no upper bound on what they depend on, and break when it moves: TensorFlow 2.20 can't be imported
# with NumPy 2.6. So pip sees PyPI as it was at this moment.
PYPI_AS_OF=2026-12-28T00:00:00Z

from_pip() { "$prefix/bin/python" -m pip install --quiet --uploaded-prior-to "$PYPI_AS_OF" "${pip[@]}"; }

from_wheels() { "$prefix/bin/python" -m pip download --quiet --uploaded-prior-to "$PYPI_AS_OF" --dest "$prefix/wheels" "${wheels[@]}"; }

# Unpacks the packages instead of installing them, with package lists of its own, so the machine stays as it is.
from_debs() {
  local work=$prefix/apt deb
  local apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache")
  mkdir -p "$work"/{lists/partial,cache} "$prefix/bin"
  "${apt[@]}" update
  (cd "$work" && "${apt[@]}" download "${debs[@]}")
  for deb in "$work"/*.deb; do dpkg --extract "$deb" "$work/files"; done
  cp -a "$work"/files/{bin,usr/bin}/* "$prefix/bin"
  rm -rf "$work"
}

from_go() {
  local path=${module%@*}/$package
  mkdir -p "$prefix"
  go mod download "$module"
  [[ -z $package ]] || GOBIN=$prefix/bin go install "${path%/.}@${module#*@}"
  cd "$(go list -m -f '{{.Dir}}' "$module")"
  [[ -z $manifests ]] || cp -r --no-preserve=mode "$manifests" "$prefix/manifests"
}

# "go install" refuses a module with replace directives, which whatever imports k8s.io/kubernetes needs for its staging
# modules. So this builds each scheduler's cmd/scheduler from a module of its own.
from_scheduler_sources() {
  local entry source staging
  mkdir -p "$prefix"/{bin,module}
  cd "$prefix/module"
  go mod init schedulers
  staging=$(awk '$3 ~ /^\.\/staging/ {print $1}' "$(go list -m -f '{{.GoMod}}' "k8s.io/kubernetes@v$kubernetes")")
  for entry in $staging; do replacements+=("$entry@v0.${kubernetes#1.}"); done
  for entry in "${replacements[@]}" "k8s.io/kubernetes@v$kubernetes"; do go mod edit -replace "${entry%@*}=$entry"; done
  for entry in "${schedulers[@]}"; do go mod edit -require "${entry#*=}"; done
  for entry in "${schedulers[@]}"; do
    source=${entry#*=}
    go build -mod=mod -o "$prefix/bin/${entry%=*}" "${source%@*}/cmd/scheduler"
  done
}

fetch() {
  # micromamba exits with 0 when it is interrupted, which the shell would take for success.
  trap 'exit 130' INT
  rm -rf "$prefix"
  ((${#conda[@]} == 0)) || from_conda
  ((${#pip[@]} == 0)) || from_pip
  ((${#wheels[@]} == 0)) || from_wheels
  ((${#debs[@]} == 0)) || from_debs
  [[ -z $module ]] || from_go
  ((${#schedulers[@]} == 0)) || from_scheduler_sources
  for program in "${programs[@]}"; do [[ -x $prefix/bin/$program ]] || die "the packages hold no $program"; done
  # Written last, so that an interrupted install is redone.
  mkdir -p "$prefix" && touch "$prefix/.complete"
}

# link TARGET NAME
link() { [[ $(readlink "$2") == "$1" ]] || ln -sfn "$1" "$2"; }

install_tool() (
  name=$1 conda=() pip=() wheels=() debs=() module='' package='' manifests='' programs=()
  kubernetes='' schedulers=() replacements=()
  recipe "$name"
  # The folder is named after its contents, so a new pin never reuses an old install.
  version=$(sha256sum <<<"${conda[*]} ${pip[*]}${pip[*]:+ $PYPI_AS_OF} ${debs[*]} $module $package $manifests$kubernetes${schedulers[*]}${replacements[*]}${wheels[*]}${wheels[*]:+ $PYPI_AS_OF}")
  prefix=$TOOLS/$name-${version:0:12}
  exec {lock}>"$prefix.lock"
  flock "$lock"
  if [[ ! -e $prefix/.complete ]]; then
    ((${#conda[@]} == 0)) || require micromamba "see https://mamba.readthedocs.io"
    ((${#debs[@]} == 0)) || require apt-get "real nodes need Debian or Ubuntu"
    [[ -z $module$kubernetes ]] || require go "see https://go.dev/doc/install"
    say "Installing $name into $TOOLS (once; it can take a few minutes)"
    cd "$TOOLS"
    trap 'cat "$prefix.log" >&2; die "could not install $name"' EXIT
    (fetch) &>"$prefix.log"
    trap - EXIT
  fi
  folder=$(tool_folder "$name")
  link "${prefix##*/}" "$folder"
  [[ $folder == "$TOOLS/$name" ]] || return 0
  for program in "${programs[@]}"; do link "../tools/$name/bin/$program" "$TRAINYARD_CACHE/bin/$program"; done
)

(($# > 0)) || usage
require flock "it is part of util-linux"
mkdir -p "$TOOLS" "$TRAINYARD_CACHE/bin"
for name in "$@"; do install_tool "$name"; done
