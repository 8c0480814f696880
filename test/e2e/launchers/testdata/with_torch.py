"""PyTorch alone. The argument says how the script gets its group."""

import os
import subprocess
import sys

import torch
import torch.distributed as dist
from report import report


def train(compiled: bool = False) -> None:
    model = torch.nn.Linear(4, 1)
    wrapped = torch.nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    wrapped(torch.randn(8, 4)).square().mean().backward()
    torch.compile(optimizer.step, backend="eager", disable=not compiled)()
    report(model)
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()


def worker_of_job(local_rank: int) -> None:
    rank = 2 * int(os.environ["PET_NODE_RANK"]) + local_rank
    address = f"tcp://{os.environ['PET_MASTER_ADDR']}:{os.environ['PET_MASTER_PORT']}"
    dist.init_process_group("gloo", address, rank=rank, world_size=2 * int(os.environ["PET_NNODES"]))
    train()


def worker_of_pod(local_rank: int) -> None:
    dist.init_process_group("gloo", "file:///tmp/group", rank=local_rank, world_size=2)
    train()


if __name__ == "__main__":
    how = sys.argv[1]
    if how in ("environment", "compiled"):
        dist.init_process_group("gloo")
        train(how == "compiled")
    elif how == "read":
        print(os.environ[sys.argv[2]])
        dist.init_process_group("gloo")
        train()
    elif how == "spawn":
        torch.multiprocessing.spawn(worker_of_job, nprocs=2)
    elif how == "spawn-in-pod":
        torch.multiprocessing.spawn(worker_of_pod, nprocs=2)
    elif how == "torchrun":
        subprocess.run(["torchrun", __file__, "environment"], check=True)
    else:
        train()
