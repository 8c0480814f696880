#!/usr/bin/env bash
# Builds Trainyard's image, an OCI index for amd64 and arm64, with no Docker daemon and no base image.
#
#   hack/image.sh --tarball FILE [NAME...]     for `kind load image-archive`, `ctr images import` or `docker load`
#   hack/image.sh --push NAME...               with the credentials of `docker login`
#
# NAME is REGISTRY/NAME:TAG, by default trainyard.dev/trainyard:dev. VERSION overrides Git's.
# ARCH names the architectures to build, with commas or spaces between them.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"
source "$ROOT/hack/version.sh"

tarball=''
case ${1:-} in
  --tarball)
    (($# > 1)) || usage
    tarball=$(realpath -m "$2")
    mkdir -p "${tarball%/*}"
    shift 2
    ;;
  --push)
    shift
    [[ -n ${1:-} ]] || die "name the image to push, as in: make image-push IMAGE=registry.example.com/trainyard:v1"
    ;;
  *) usage ;;
esac

ARCH=${ARCH:-amd64,arm64}
read -ra architectures <<<"${ARCH//,/ }"
((${#architectures[@]})) || die "ARCH is \"$ARCH\"; write it as arm64 or amd64,arm64"
programs=$(mktemp -d)
trap 'rm -rf "$programs"' EXIT
for arch in "${architectures[@]}"; do
  say "Building for linux/$arch"
  GOOS=linux GOARCH=$arch build_release -o "$programs/$arch/" ./cmd/...
done
go run -C "$ROOT/hack/image" . -programs "$programs" -version "$VERSION" -tarball "$tarball" -- "${@:-trainyard.dev/trainyard:dev}"
[[ -z $tarball ]] || say "Wrote $tarball"
