# The gang counts the training pods at the merged resources, and not the initializer.
job:
  initializer: {dataset: {storageUri: "s3://data/clicks"}}
  trainer: {numNodes: 3, resourcesPerNode: {limits: {nvidia.com/gpu: 2}}}
runtime:
  mlPolicy: {torch: {}}
  podGroupPolicy: {coscheduling: {scheduleTimeoutSeconds: 120}}
  template:
    spec:
      replicatedJobs:
      - name: node
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {containers: [{name: node, image: "node:1", resources: {requests: {cpu: 1500m}}}]}}}
