job:
  runtimeRef: {name: custom}
  runPolicy: {elastic: {policy: Auto, maxNodes: 4}}
runtime:
  mlPolicy: {paddle: {etcdEndpoint: "etcd.platform:2379"}}
  template:
    spec:
      replicatedJobs:
      - name: node
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {containers: [{name: node, image: example.com/train:1}]}}}
