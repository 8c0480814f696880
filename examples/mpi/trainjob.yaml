apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  name: mpi
spec:
  runtimeRef: {name: mpi-distributed}
  trainer:
    numNodes: 2
    # Build the Dockerfile beside this file, and name the image here.
    image: example.com/mpi-train:1
    command: [mpirun, python3, /scripts/train.py]
  # An image of your own would hold the script, and need none of this.
  runtimePatches:
  - manager: trainyard.dev/example
    trainingRuntimeSpec:
      template:
        spec:
          replicatedJobs:
          - name: launcher
            template: &scripts
              spec:
                template:
                  spec:
                    volumes:
                    - name: scripts
                      configMap: {name: mpi-scripts}
                    containers:
                    - name: node
                      volumeMounts:
                      - {name: scripts, mountPath: /scripts}
          - {name: node, template: *scripts}
