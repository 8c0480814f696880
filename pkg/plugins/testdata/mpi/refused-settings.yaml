job:
  runtimeRef: {name: mpi-distributed}
  trainer: {env: [{name: PRTE_MCA_prte_set_default_slots, value: "8"}]}
  roles: [{name: launcher, replicas: 2}]
