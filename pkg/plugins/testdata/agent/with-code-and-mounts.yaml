job:
  runtimeRef: {name: xgboost-distributed}
  code: {secretNames: [code-0, code-1], digest: "sha256:0", requirements: requirements.txt}
  trainer:
    command: [python, train.py]
    workingDir: /trainyard-code
    env: [{name: PIP_INDEX_URL, value: "https://example.com/simple"}]
    envFrom: [{secretRef: {name: keys}}]
    mounts:
    - {path: /data, claimName: datasets, readOnly: true}
    - {path: /etc/train.yaml, configMap: settings, subPath: train.yaml}
    resourcesPerNode: {limits: {cpu: 2, nvidia.com/gpu: 1}}
