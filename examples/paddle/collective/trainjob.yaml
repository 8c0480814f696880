apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  name: paddle
spec:
  runtimeRef: {name: paddle-distributed}
  trainer:
    numNodes: 2
    command: [python, -m, paddle.distributed.launch, /scripts/train.py]
  # An image of your own would hold the script, and need none of this.
  runtimePatches:
  - manager: trainyard.dev/example
    trainingRuntimeSpec:
      template:
        spec:
          replicatedJobs:
          - name: node
            template:
              spec:
                template:
                  spec:
                    volumes:
                    - name: scripts
                      configMap: {name: paddle-scripts}
                    containers:
                    - name: node
                      volumeMounts:
                      - {name: scripts, mountPath: /scripts}
