job:
  runtimeRef: {name: custom}
runtime:
  mlPolicy: {mpi: {}}
  roles: [{name: node, completePolicy: None}]
  template:
    spec:
      replicatedJobs:
      - name: node
        template: {spec: {template: {spec: {containers: [{name: node, image: example.com/mpi:1}], dnsConfig: {searches: [example.com]}}}}}
      - name: launcher
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec:
            template:
              spec:
                initContainers:
                - name: rewrite
                  image: example.com/mpi:1
                  volumeMounts: [{name: own, mountPath: /etc/mpi}, {name: mpi-hostfile, mountPath: /hosts}]
                containers: [{name: node, image: example.com/mpi:1, volumeMounts: [{name: own, mountPath: /etc/mpi}]}]
                volumes: [{name: own, emptyDir: {}}]
