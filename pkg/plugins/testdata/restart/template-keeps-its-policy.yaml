# The rule for the role that is left out goes with it.
job: {roles: [{name: board, replicas: 0}]}
runtime:
  mlPolicy: {jax: {}}
  template:
    spec:
      failurePolicy:
        maxRestarts: 3
        rules:
        - {name: board, action: RestartJobSetAndIgnoreMaxRestarts, targetReplicatedJobs: [board]}
        - {name: late, action: FailJobSet, onJobFailureReasons: [DeadlineExceeded]}
      replicatedJobs:
      - name: node
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {backoffLimit: 2, activeDeadlineSeconds: 60, template: {spec: {containers: [{name: node, image: "node:1"}]}}}
      - name: board
        template:
          spec: {template: {spec: {containers: [{name: node, image: "board:1"}]}}}
