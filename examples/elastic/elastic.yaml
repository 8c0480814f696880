apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  name: digits
spec:
  runPolicy:
    elastic: {policy: Auto, minNodes: 1, maxNodes: 4}
  trainer:
    # Trainyard chooses the size, by how many pods with these requests fit.
    numNodes: null
    resourcesPerNode:
      requests: {cpu: 500m, memory: 1Gi}
    args: [--steps=1200, --step-seconds=0.1]
