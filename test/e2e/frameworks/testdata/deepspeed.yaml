# A job for Kubeflow Trainer's own runtime. As in Kubeflow's examples, DeepSpeed finds its peers through mpi4py.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: zero}
spec:
  runtimeRef: {name: deepspeed-distributed}
  trainer:
    numNodes: 2
    command:
    - mpirun
    - --hostfile
    - /etc/mpi/hostfile
    - python
    - -c
    - |
      import os, socket
      import deepspeed, torch

      # On CPUs DeepSpeed would first compile this extension, which only inference uses.
      deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
      deepspeed.init_distributed(dist_backend="gloo")
      rank = int(os.environ["RANK"])
      torch.manual_seed(rank)
      model = torch.nn.Linear(2, 2)
      engine, *_ = deepspeed.initialize(model=model, model_parameters=model.parameters(), config={
          "train_micro_batch_size_per_gpu": 64,
          "optimizer": {"type": "AdamW", "params": {"lr": 0.1, "torch_adam": True}},
          "zero_optimization": {"stage": 2, "reduce_bucket_size": 1000},
      })
      # Each rank trains on one class, so a model that tells them apart has had the other's gradients.
      for _ in range(30):
          points = torch.randn(64, 2) + (4 * rank - 2)
          engine.backward(torch.nn.functional.cross_entropy(engine(points), torch.full((64,), rank)))
          engine.step()
      classes = torch.arange(200) % 2
      accuracy = (model(torch.randn(200, 2) + (4 * classes[:, None] - 2)).argmax(1) == classes).float().mean()
      print(f"host={socket.gethostname()} user={os.getuid()} test_accuracy={accuracy:.3f} weights={model.weight.abs().sum():.6f}", flush=True)
