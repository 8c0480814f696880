job: {runPolicy: {restart: {limit: 2}}}
runtime:
  mlPolicy: {jax: {}}
  template:
    spec:
      failurePolicy: {maxRestarts: 3}
      replicatedJobs:
      - name: node
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {backoffLimit: 2, template: {spec: {containers: [{name: node, image: "node:1"}]}}}
