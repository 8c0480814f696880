job:
  runtimeRef: {name: torch-distributed}
  trainer: {numNodes: 3, env: [{name: PET_RDZV_CONF, value: join_timeout=60}, {name: PET_MAX_RESTARTS, value: "5"}]}
  runPolicy: {elastic: {policy: Manual, minNodes: 2, maxNodes: 4}}
attempt: {Number: 2, Nodes: 3}
