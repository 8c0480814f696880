job:
  runtimeRef: {name: paddle-elastic}
  trainer: {env: [{name: PADDLE_NNODES, value: "2"}, {name: PADDLE_ELASTIC_LEVEL, value: "0"}]}
  roles: [{name: etcd, replicas: 3}]
  runPolicy: {elastic: {policy: Auto, maxNodes: 4}}
