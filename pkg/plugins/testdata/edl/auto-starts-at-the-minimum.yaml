job:
  runtimeRef: {name: jax-distributed}
  trainer: {numNodes: 6}
  runPolicy: {elastic: {policy: Auto, minNodes: 2, maxNodes: 8, step: 2}}
