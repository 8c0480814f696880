job:
  runtimeRef: {name: torch-distributed}
  initializer:
    dataset:
      storageUri: s3://data/clicks
      secretRef: {name: s3-keys}
      env: [{name: IGNORE_PATTERNS, value: "*.log"}]
    model: {storageUri: hf://distilbert/distilgpt2}
  trainer:
    numNodes: 2
    nodeSelector: {pool: gpu}
    resourcesPerNode: {requests: {cpu: 4}, limits: {memory: 8Gi, nvidia.com/gpu: 1}}
