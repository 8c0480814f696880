attempt: {Number: 1, Nodes: 2, InPlace: true, AgentEndpoint: {Address: "trainyard-agents.trainyard-system.svc:9444", Certificate: MIIB}}
job:
  runtimeRef: {name: xgboost-distributed}
  trainer:
    numNodes: 2
    command: [python, train.py]
    args: [--epochs=3]
    resourcesPerNode: {limits: {cpu: 2, memory: 4Gi}}
  workspace: {claimName: team}
  runPolicy: {stallTimeoutSeconds: 600, restart: {standby: true}}
