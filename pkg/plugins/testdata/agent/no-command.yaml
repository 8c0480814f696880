job:
  runtimeRef: {name: jax-distributed}
  trainer: {args: [--epochs=3]}
