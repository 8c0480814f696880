job:
  runtimeRef: {name: torch-distributed}
  workspace: {size: 10Gi}
  trainer:
    command: [torchrun, train.py]
    numNodes: 2
    resourcesPerNode: {limits: {nvidia.com/gpu: 8}}
