job:
  runtimeRef: {name: mpi-distributed}
  trainer: {numNodes: 19000}
