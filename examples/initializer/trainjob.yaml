apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  name: from-s3
spec:
  runtimeRef: {name: torch-distributed}
  initializer:
    dataset:
      # The folder holds train/*.csv and test.csv.
      storageUri: s3://datasets/clusters/
      # Its keys are ACCESS_KEY_ID, SECRET_ACCESS_KEY and, for a store other than Amazon's, ENDPOINT.
      secretRef: {name: s3-keys}
  trainer:
    numNodes: 2
    command: [torchrun, /scripts/train.py]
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
                      configMap: {name: from-s3-scripts}
                    containers:
                    - name: node
                      volumeMounts:
                      - {name: scripts, mountPath: /scripts}
