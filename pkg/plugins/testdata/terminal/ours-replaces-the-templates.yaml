job: {runPolicy: {completePolicy: Rank0}}
runtime:
  mlPolicy: {jax: {}}
  template:
    spec:
      successPolicy: {operator: Any}
      ttlSecondsAfterFinished: 0
      replicatedJobs:
      - name: node
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {activeDeadlineSeconds: 60, ttlSecondsAfterFinished: 0, template: {spec: {containers: [{name: node, image: "node:1"}]}}}
