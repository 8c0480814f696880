job:
  runtimeRef: {name: torch-distributed}
  initializer:
    dataset: {storageUri: cache://schema/table, secretRef: {name: ""}}
    model:
      storageUri: ftp://host/file
      env: [{name: STORAGE_URI, value: hf://owner/name}]
