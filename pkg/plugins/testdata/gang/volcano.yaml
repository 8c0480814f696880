# An elastic role counts at minNodes. A role that starts later is a gang of its own, and reserves nothing.
job:
  trainer: {numNodes: 4}
  runPolicy: {priorityClassName: system-cluster-critical, elastic: {policy: Manual, minNodes: 2, maxNodes: 8}}
runtime:
  mlPolicy: {torch: {}}
  podGroupPolicy: {volcano: {networkTopology: {highestTierAllowed: 2}}}
  template:
    metadata: {annotations: {scheduling.volcano.sh/queue-name: research}}
    spec:
      replicatedJobs:
      - name: node
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {containers: [{name: node, image: "node:1", resources: {limits: {memory: 3Gi}}}]}}}
      - name: export
        dependsOn: [{name: node, status: Complete}]
        template:
          spec: {template: {spec: {containers: [{name: node, image: "export:1", resources: {requests: {cpu: 1}}}]}}}
