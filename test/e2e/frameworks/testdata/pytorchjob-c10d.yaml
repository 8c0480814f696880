# The worker's first start crashes before it joins.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: meet}
spec:
  nprocPerNode: "1"
  pytorchReplicaSpecs:
    Master:
      template: &pod
        spec:
          containers:
          - name: pytorch
            image: pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime
            command: [sh, -c]
            args:
            - |
              [ "$RANK" = 0 ] || [ "$TRAININGJOB_REPLICA_RESTARTCOUNT" != 0 ] || exit 1
              exec torchrun --rdzv-backend=c10d --rdzv-endpoint=$(MASTER_ADDR):$(MASTER_PORT) --no-python python -c "$PROGRAM"
            env:
            - name: PROGRAM
              value: |
                import torch, torch.distributed as dist
                dist.init_process_group("gloo")
                total = torch.tensor([dist.get_rank() + 1])
                dist.all_reduce(total)
                print(f"sum={total.item()}")
                dist.barrier()
                dist.destroy_process_group()
    Worker: {template: *pod}
