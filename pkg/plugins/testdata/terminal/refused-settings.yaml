annotations: {trainyard.dev/stop: Succeeded}
job:
  runtimeRef: {name: torch-distributed}
  initializer: {model: {storageUri: "hf://owner/name"}}
  roles: [{name: model-initializer, failPolicy: None}, {name: node, completePolicy: None}]
