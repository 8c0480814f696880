job:
  runtimeRef: {name: paddle-distributed}
  trainer:
    command: [python, -m, paddle.distributed.launch, train.py]
    numNodes: 2
    resourcesPerNode: {requests: {cpu: 2500m}, limits: {memory: 8Gi}}
