apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  name: queued
  labels:
    kueue.x-k8s.io/queue-name: team-a
spec:
  runtimeRef: {name: torch-distributed}
  trainer:
    numNodes: 2
    resourcesPerNode:
      requests: {cpu: 1, memory: 1Gi}
    command: [torchrun, --no-python, printenv, RANK, WORLD_SIZE]
  runPolicy:
    startTimeoutSeconds: 1800
    timeLimitSeconds: 600
