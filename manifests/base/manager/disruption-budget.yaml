apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: trainyard-controller
  namespace: trainyard-system
spec:
  # Unlike minAvailable, this never blocks the drain of a lone replica's node.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: trainyard
