job:
  runtimeRef: {name: torch-distributed}
  workspace: {claimName: data}
  initializer:
    dataset: {storageUri: s3://data/clicks}
    model: {storageUri: hf://distilbert/distilgpt2}
attempt: {Number: 2, Nodes: 1, Finished: [dataset-initializer]}
