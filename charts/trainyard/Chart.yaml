apiVersion: v2
name: trainyard
description: Runs distributed training on Kubernetes, and keeps it training.
type: application
# `make dist` sets both to the release's version. Until then, version is the changelog's and the Python SDK's.
# appVersion is the image's default tag.
version: 0.2.0-dev
appVersion: dev
kubeVersion: ">=1.32.0-0"
sources: [https://github.com/trainyard-dev/trainyard]
