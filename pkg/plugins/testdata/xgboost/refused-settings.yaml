job:
  runtimeRef: {name: xgboost-distributed}
  trainer: {numProcPerNode: 2, env: [{name: DMLC_NUM_WORKER, value: "8"}]}
