job:
  runtimeRef: {name: custom}
  trainer: {command: [mpirun, ./train], numNodes: 3, resourcesPerNode: {requests: {cpu: 2}}}
runtime:
  mlPolicy: {mpi: {numProcPerNode: 2, runLauncherAsNode: true, sshAuthMountPath: /home/user/.ssh}}
  template:
    spec:
      successPolicy: {operator: All, targetReplicatedJobs: [launcher]}
      replicatedJobs:
      - name: node
        template: {spec: {template: {spec: {containers: [{name: node, image: example.com/mpi:1, command: [/usr/sbin/sshd, -De]}]}}}}
      - name: launcher
        template:
          metadata: {labels: {trainyard.dev/trainjob-ancestor-step: trainer}}
          spec: {template: {spec: {containers: [{name: node, image: example.com/mpi:1}]}}}
