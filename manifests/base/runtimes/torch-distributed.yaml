# PyTorch through torchrun. With runPolicy.elastic, the same runtime regroups as nodes come and go.
apiVersion: trainyard.dev/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: torch-distributed
  labels:
    trainyard.dev/framework: torch
spec:
  mlPolicy:
    numNodes: 1
    torch: {}
  template:
    spec:
      replicatedJobs:
      - name: node
        template:
          metadata:
            labels:
              trainyard.dev/trainjob-ancestor-step: trainer
          spec:
            template:
              spec:
                containers:
                - name: node
                  image: pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime
                  volumeMounts:
                  # Data loaders and NCCL need far more than a container's 64 MiB.
                  - {name: shm, mountPath: /dev/shm}
                volumes:
                - name: shm
                  emptyDir: {medium: Memory}
