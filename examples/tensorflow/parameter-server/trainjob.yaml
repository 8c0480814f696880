apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  name: tensorflow-ps
spec:
  runtimeRef: {name: tensorflow-parameter-server}
  workspace: {size: 1Gi}
  trainer:
    numNodes: 2
    command: [python, /scripts/train.py]
  roles:
  # Without this entry there is no evaluator, and the job ends with its chief.
  - {name: evaluator, replicas: 1, completePolicy: All}
  # An image of your own would hold the script, and need none of this.
  runtimePatches:
  - manager: trainyard.dev/example
    trainingRuntimeSpec:
      template:
        spec:
          replicatedJobs:
          - name: worker
            template: &scripts
              spec:
                template:
                  spec:
                    volumes:
                    - name: scripts
                      configMap: {name: tensorflow-ps-scripts}
                    containers:
                    - name: node
                      volumeMounts:
                      - {name: scripts, mountPath: /scripts}
          - {name: chief, template: *scripts}
          - {name: ps, template: *scripts}
          - {name: evaluator, template: *scripts}
