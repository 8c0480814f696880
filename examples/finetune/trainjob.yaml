# Submit it with `trainyard run -f trainjob.yaml --workdir . --requirements requirements.txt`.
apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  name: tune
spec:
  runtimeRef:
    name: torch-distributed
  initializer:
    model:
      storageUri: hf://distilbert/distilgpt2
      env:
      # The repository holds the same weights in several more formats.
      - {name: ALLOW_PATTERNS, value: "*.json,*.txt,*.safetensors"}
      - {name: IGNORE_PATTERNS, value: coreml/}
  workspace:
    size: 5Gi
  trainer:
    numNodes: 2
    command: [torchrun, train.py]
