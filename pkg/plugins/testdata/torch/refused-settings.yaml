job:
  runtimeRef: {name: torch-distributed}
  trainer:
    command: [tune, run]
    env:
    - {name: PET_NNODES, value: "2"}
    - {name: PET_RDZV_BACKEND, value: etcd}
    - {name: PET_RDZV_CONF, valueFrom: {configMapKeyRef: {name: settings, key: conf}}}
    - {name: TRAININGJOB_NAME, value: mine}
  runPolicy: {elastic: {policy: Auto, maxNodes: 2}}
