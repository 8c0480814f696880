job:
  runtimeRef: {name: custom}
runtime:
  mlPolicy: {mpi: {}}
  roles: [{name: node, completePolicy: None}]
  template:
    spec:
      replicatedJobs:
      - name: node
        template: {spec: {template: {spec: {containers: [{name: node, image: example.com/mpi:1, volumeMounts: [{name: mpi-ssh-auth, mountPath: /keys}]}]}}}}
      - name: launcher
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec:
            template:
              spec:
                initContainers:
                - name: look
                  image: example.com/mpi:1
                  volumeMounts: [{name: mpi-ssh-auth, mountPath: /keys}, {name: mpi-hostfile, mountPath: /hosts}]
                containers: [{name: node, image: example.com/mpi:1}]
