job:
  runtimeRef: {name: tensorflow-parameter-server}
  trainer: {numProcPerNode: 2, env: [{name: TF_CONFIG, value: "{}"}]}
  roles: [{name: chief, replicas: 0}, {name: evaluator, replicas: 2}]
