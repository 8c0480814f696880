job: {runtimeRef: {name: custom}}
runtime:
  mlPolicy: {paddle: {etcdEndpoint: "http://etcd:2379"}}
  template:
    spec:
      replicatedJobs:
      - name: node
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {containers: [{name: node, image: example.com/train:1}]}}}
