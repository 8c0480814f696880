# The Master and the Worker differ. Each worker goes on after the group's work, until the test gives it an exit code.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: shards}
spec:
  pytorchReplicaSpecs:
    Master:
      template:
        spec:
          containers:
          - name: pytorch
            image: &image pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime
            command: [python, -c, $(PROGRAM), master, $(PET_NODE_RANK)]
            env: &env
            - name: PROGRAM
              value: |
                import sys, torch, torch.distributed as dist
                dist.init_process_group("gloo")
                total = torch.tensor([int(sys.argv[2]) + 1])
                dist.all_reduce(total)
                print(f"{sys.argv[1]} rank={dist.get_rank()} sum={total.item()}")
                dist.barrier()
                dist.destroy_process_group()
    Worker:
      replicas: 2
      template:
        spec:
          containers:
          - name: pytorch
            image: *image
            command: [sh, -c]
            args:
            - |
              python -c "$PROGRAM" worker $(PET_NODE_RANK) || exit
              until [ -s /tmp/code ]; do sleep 0.2; done
              read -r code </tmp/code
              [ "$code" != 0 ] || echo "shard $RANK written"
              exit "$code"
            env: *env
