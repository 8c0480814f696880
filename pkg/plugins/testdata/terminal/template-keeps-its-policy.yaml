# The initializer's success must not meet the template's Any.
job:
  initializer: {model: {storageUri: "hf://owner/name"}}
runtime:
  mlPolicy: {jax: {}}
  template:
    spec:
      successPolicy: {operator: Any}
      replicatedJobs:
      - name: node
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {containers: [{name: node, image: "node:1"}]}}}
