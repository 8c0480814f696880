job:
  runtimeRef: {name: torch-distributed}
  roles: [{name: node, replicas: 2}]
  runPolicy: {elastic: {policy: Manual, minNodes: 2, maxNodes: 7, step: 2, allowRestart: true}}
