job:
  runtimeRef: {name: jax-distributed}
  trainer: {numProcPerNode: 2, env: [{name: JAX_PROCESS_ID, value: "0"}]}
