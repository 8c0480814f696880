"""A script as it is written for Kubeflow's SDK. The test changes its first import, and nothing else."""

from kubeflow.trainer import CustomTrainer, TrainerClient
from kubeflow.trainer.constants import constants
from kubeflow.trainer.options import Name


def fit(steps, rate):
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    rank = dist.get_rank()
    # Each rank pulls the weight towards its own number, so only together do they end at 0.5.
    weight = torch.zeros(1, requires_grad=True)
    for _ in range(steps):
        (gradient,) = torch.autograd.grad((weight - rank).square().sum(), weight)
        dist.all_reduce(gradient)
        weight.data -= rate * gradient
    print(f"rank {rank} of {dist.get_world_size()}: the weight is {weight.item():.2f}")
    dist.destroy_process_group()


client = TrainerClient()
for runtime in client.list_runtimes():
    print("runtime", runtime.name, runtime.trainer.framework)

name = client.train(
    runtime=client.get_runtime("torch-distributed"),
    trainer=CustomTrainer(func=fit, func_args={"steps": 50, "rate": 0.1}, num_nodes=2),
    options=[Name("fit")],
)
print("waited for", client.wait_for_job_status(name, status={constants.TRAINJOB_RUNNING}).status)
for line in client.get_job_logs(name, follow=True):
    print("followed", line)
print("waited for", client.wait_for_job_status(name).status)

for step in client.get_job(name).steps:
    for line in client.get_job_logs(name, step=step.name):
        print(step.name, step.status, line)
for event in client.get_job_events(name):
    print("event", event.involved_object_kind, event.reason)

client.delete_job(name)
