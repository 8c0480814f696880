job:
  runtimeRef: {name: paddle-parameter-server}
  trainer: {numNodes: 5000}
