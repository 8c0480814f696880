job:
  runtimeRef: {name: jax-distributed}
  runPolicy: {restart: {scope: Pod}, stallTimeoutSeconds: 600}
