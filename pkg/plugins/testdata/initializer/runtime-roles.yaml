# The runtime's own program keeps its scheme and its volume, and the model's role is left out.
job:
  runtimeRef: {name: custom}
  initializer:
    dataset: {storageUri: lake://clicks}
runtime:
  template:
    spec:
      replicatedJobs:
      - name: node
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {containers: [{name: node, image: example.com/train:1}]}}}
      - name: fetch-model
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: model-initializer}}
          spec: {template: {spec: {containers: [{name: fetch, image: example.com/fetch:1}]}}}
      - name: fetch-data
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: dataset-initializer}}
          spec:
            template:
              spec:
                containers: [{name: fetch, image: example.com/fetch:1, volumeMounts: [{name: lake, mountPath: /workspace}]}]
                volumes: [{name: lake, persistentVolumeClaim: {claimName: lake}}]
