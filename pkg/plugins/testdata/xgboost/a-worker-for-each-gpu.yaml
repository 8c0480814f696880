job:
  runtimeRef: {name: xgboost-distributed}
  trainer: {command: [python, train.py], numNodes: 2, resourcesPerNode: {limits: {nvidia.com/gpu: 4}}}
