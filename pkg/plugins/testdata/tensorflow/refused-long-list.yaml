# Neither role is too long on its own.
job:
  runtimeRef: {name: tensorflow-parameter-server}
  trainer: {numNodes: 3000}
  roles: [{name: ps, replicas: 2000}]
