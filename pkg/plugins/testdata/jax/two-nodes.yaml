job:
  runtimeRef: {name: jax-distributed}
  trainer: {command: [python, train.py], numNodes: 2}
