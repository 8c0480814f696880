job:
  runtimeRef: {name: jax-distributed}
  trainer: {numNodes: 5}
  runPolicy: {elastic: {policy: Manual, minNodes: 2, maxNodes: 8, step: 2}}
