apiVersion: trainyard.dev/v1alpha1
kind: TrainJob
metadata:
  name: jax
spec:
  runtimeRef: {name: jax-distributed}
  trainer:
    numNodes: 2
    env:
    # Remove this to train on accelerators.
    - {name: JAX_PLATFORMS, value: cpu}
    command: [python, /scripts/train.py]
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
                      configMap: {name: jax-scripts}
                    containers:
                    - name: node
                      volumeMounts:
                      - {name: scripts, mountPath: /scripts}
