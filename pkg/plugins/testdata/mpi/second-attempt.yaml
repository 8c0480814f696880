job:
  runtimeRef: {name: mpi-distributed}
  trainer: {image: example.com/train:1, command: [mpirun, ./train], numNodes: 2, resourcesPerNode: {limits: {nvidia.com/gpu: 4}}}
attempt: {Number: 2, Nodes: 2}
