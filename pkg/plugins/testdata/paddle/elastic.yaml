# Older launchers would strip the first letter of this name from etcd's address.
name: demo
job:
  runtimeRef: {name: paddle-elastic}
  trainer: {numNodes: 3, resourcesPerNode: {limits: {nvidia.com/gpu: 2}}}
  runPolicy: {elastic: {policy: Manual, minNodes: 2, maxNodes: 4}}
