#!/usr/bin/env bash
# Builds Trainyard's image, with no Docker daemon and no base image.
#
#   hack/image.sh --tarball FILE [NAME...]     for `kind load image-archive`, `ctr images import` or `docker load`
#   hack/image.sh --push NAME...               with the credentials of `docker login`
#
# NAME is REGISTRY/NAME:TAG, by default trainyard.dev/trainyard:dev. ARCH and VERSION override this machine's and Git's.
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

arch=${ARCH:-$(go env GOHOSTARCH)}
programs=$(mktemp -d)
trap 'rm -rf "$programs"' EXIT
GOOS=linux GOARCH=$arch build_release -o "$programs/" ./cmd/trainyard{,-controller,-initializer}
go run -C "$ROOT/hack/image" . -programs "$programs" -arch "$arch" -version "$VERSION" -tarball "$tarball" -- "${@:-trainyard.dev/trainyard:dev}"
[[ -z $tarball ]] || say "Wrote $tarball"
