# Placeholders are placed as the pods will be, so they get what the queue assigned.
job:
  trainer: {numNodes: 2, nodeSelector: {pool: spot}, resourcesPerNode: {limits: {nvidia.com/gpu: 1}}}
attempt: {Number: 2, Nodes: 2, Admission: {node: {NodeSelector: {flavor: a}}}}
runtime:
  mlPolicy: {torch: {}}
  podGroupPolicy: {yunikorn: {queue: root.research, placeholderTimeoutSeconds: 90, gangSchedulingStyle: Hard}}
  template:
    spec:
      replicatedJobs:
      - name: store
        template:
          spec: {template: {spec: {containers: [{name: node, image: "store:1"}]}}}
      - name: node
        dependsOn: [{name: store, status: Ready}]
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {containers: [{name: node, image: "node:1"}]}}}
