# shellcheck shell=bash disable=SC2034
images=(trainyard.dev/trainyard:dev)

prepare_image() { go build -C "$ROOT" -o "$1/opt/bin/" ./cmd/trainyard-initializer; }
