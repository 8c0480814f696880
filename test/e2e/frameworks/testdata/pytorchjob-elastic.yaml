apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: names}
spec:
  nprocPerNode: "1"
  elasticPolicy: {minReplicas: 2, maxReplicas: 3}
  pytorchReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
              - topologyKey: kubernetes.io/hostname
                labelSelector: {matchLabels: {training.kubeflow.org/job-name: names}}
          containers:
          - name: pytorch
            image: pytorch/pytorch:2.10.0-cuda12.8-cudnn9-runtime
            command: [sh, -ec]
            args:
            - |
              [ "${HOSTNAME##*-}" = "$INDEX" ]
              for i in 0 1; do until getent hosts "names-worker-$i"; do sleep 1; done; done
              exec torchrun --local-addr="$ME" --no-python python -c "$PROGRAM"
            env:
            - {name: ME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: INDEX, valueFrom: {fieldRef: {fieldPath: "metadata.labels['training.kubeflow.org/replica-index']"}}}
            - name: PROGRAM
              value: |
                import torch, torch.distributed as dist
                dist.init_process_group("gloo")
                total = torch.tensor([dist.get_rank() + 1])
                dist.all_reduce(total)
                print(f"sum={total.item()}")
                dist.barrier()
                dist.destroy_process_group()
