# A template can't add up a rank over several Jobs, so these pods are gated and get it as an annotation.
job: {trainer: {numNodes: 4}}
runtime:
  mlPolicy: {torch: {envInjection: {targets: [{jobName: node, containerNames: [check]}]}}}
  template:
    spec:
      replicatedJobs:
      - name: node
        replicas: 2
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {initContainers: [{name: check, image: "check:1"}], containers: [{name: node, image: "node:1"}]}}}
