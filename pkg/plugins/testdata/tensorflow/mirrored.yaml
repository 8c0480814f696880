job:
  runtimeRef: {name: tensorflow-distributed}
  trainer: {command: [python, train.py], numNodes: 2}
