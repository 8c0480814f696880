job:
  runtimeRef: {name: paddle-parameter-server}
  trainer: {numProcPerNode: 2, env: [{name: TRAINING_ROLE, value: TRAINER}]}
  roles: [{name: pserver, replicas: 0}]
