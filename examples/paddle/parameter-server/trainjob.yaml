apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  name: paddle-ps
spec:
  runtimeRef: {name: paddle-parameter-server}
  trainer:
    numNodes: 2
    command: [python, /scripts/train.py]
  roles:
  - {name: pserver, replicas: 2}
  # An image of your own would hold the script, and need none of this.
  runtimePatches:
  - manager: trainyard.dev/example
    trainingRuntimeSpec:
      template:
        spec:
          replicatedJobs:
          - name: trainer
            template: &scripts
              spec:
                template:
                  spec:
                    volumes:
                    - name: scripts
                      configMap: {name: paddle-ps-scripts}
                    containers:
                    - name: node
                      volumeMounts:
                      - {name: scripts, mountPath: /scripts}
          - {name: pserver, template: *scripts}
