job:
  runtimeRef: {name: jax-distributed}
attempt: {Number: 3, Nodes: 1, Restarts: {node: 2}, AvoidNodes: [node-1, node-2]}
