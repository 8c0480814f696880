"""The line by which the tests know which group a process trained in."""

import sys

import torch
import torch.distributed as dist


def report(model: torch.nn.Module) -> None:
    rank, size = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    weights = sum(parameter.detach().double().abs().sum().item() for parameter in model.parameters())
    # One write, so that the lines of a pod's processes don't mix.
    sys.stdout.write(f"\ntrained: rank={rank} world_size={size} weights={weights:.8f}\n")
    sys.stdout.flush()
