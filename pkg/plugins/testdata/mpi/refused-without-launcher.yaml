job: {runtimeRef: {name: custom}}
runtime:
  mlPolicy: {mpi: {}}
  template:
    spec:
      replicatedJobs:
      - name: node
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {containers: [{name: node, image: example.com/train:1}]}}}
