# PyTorch over InfiniBand or RoCE, on the nodes' own network. Its namespace needs the Pod Security level "privileged".
apiVersion: trainyard.dev/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: torch-rdma
  labels:
    trainyard.dev/framework: torch
spec:
  mlPolicy:
    numNodes: 2
    # With no port here, each job has one of its own, so that jobs can share a node.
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
                hostNetwork: true
                containers:
                - name: node
                  # NCCL finds the adapters through libibverbs, and falls back to TCP in an image that lacks it.
                  image: nvcr.io/nvidia/pytorch:25.10-py3
                  env:
                  # This makes that fall-back an error.
                  - {name: NCCL_NET, value: IB}
                  resources:
                    # Your device plugin chooses the name. This is the one in the examples of NVIDIA's Network Operator.
                    limits: {rdma/rdma_shared_device_a: 1}
                  securityContext:
                    # The adapter reads and writes memory that the process has locked.
                    capabilities: {add: [IPC_LOCK]}
                  volumeMounts:
                  - {name: shm, mountPath: /dev/shm}
                volumes:
                - name: shm
                  emptyDir: {medium: Memory}
