apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  name: mirrored
spec:
  runtimeRef: {name: tensorflow-distributed}
  trainer:
    numNodes: 2
    command: [python, /scripts/train.py]
  # An image of your own would hold the script, and need none of this.
  runtimePatches:
  - manager: trainyard.dev/example
    trainingRuntimeSpec:
      template:
        spec:
          replicatedJobs:
          - name: worker
            template:
              spec:
                template:
                  spec:
                    volumes:
                    - name: scripts
                      configMap: {name: mirrored-scripts}
                    containers:
                    - name: node
                      volumeMounts:
                      - {name: scripts, mountPath: /scripts}
