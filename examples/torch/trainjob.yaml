apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  name: digits
spec:
  runtimeRef: {name: torch-distributed}
  workspace: {size: 1Gi}
  trainer:
    numNodes: 2
    # An image of your own would hold the script and its libraries, and this would be [torchrun, train.py].
    command:
    - sh
    - -ec
    - |
      python -c 'import sklearn' 2>/dev/null || pip install --quiet --target "$PYTHONPATH" scikit-learn==1.9.1
      exec torchrun /scripts/train.py "$@"
    - sh
    args: [--steps=300, --step-seconds=0.02]
    env:
    - {name: PYTHONPATH, value: /tmp/libraries}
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
                      configMap: {name: digits-scripts}
                    containers:
                    - name: node
                      volumeMounts:
                      - {name: scripts, mountPath: /scripts}
