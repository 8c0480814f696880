apiVersion: v1
kind: Namespace
metadata:
  name: trainyard-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
