job:
  runtimeRef: {name: torch-distributed}
  initializer:
    dataset: {}
    model: {storageUri: hf://owner/name}
  roles: [{name: model-initializer, replicas: 0}]
