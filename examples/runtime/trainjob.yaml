# kubectl apply -f examples/runtime
apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  name: fetch
spec:
  runtimeRef: {kind: TrainingRuntime, name: server-and-workers}
  trainer:
    command: [curl, --silent, --show-error, --head, --retry, "8", --retry-all-errors, "http://$(SERVER_HOSTS)/"]
