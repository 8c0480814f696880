apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  name: xgboost
spec:
  runtimeRef: {name: xgboost-distributed}
  trainer:
    numNodes: 2
    command:
    - sh
    - -ec
    - |
      python -c 'import xgboost' 2>/dev/null || pip install --quiet xgboost-cpu==3.2.0
      exec python /scripts/train.py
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
                      configMap: {name: xgboost-scripts}
                    containers:
                    - name: node
                      volumeMounts:
                      - {name: scripts, mountPath: /scripts}
