job:
  trainer: {numNodes: 2, env: [{name: SERVERS, value: $(PARAMETER_SERVER_HOSTS)}]}
runtime:
  template:
    spec:
      replicatedJobs:
      - name: parameter-server
        template:
          spec: {parallelism: 2, template: {spec: {containers: [{name: node, image: "parameter-server:1", ports: [{containerPort: 7000}, {containerPort: 7001}]}]}}}
      - name: worker
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {containers: [{name: node, image: "worker:1"}]}}}
