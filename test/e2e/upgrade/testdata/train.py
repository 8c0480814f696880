"""Exchanges a number with its peers every second, until a file in /tmp tells it to crash or to finish."""

import time
from pathlib import Path

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
print(f"start in a group of {dist.get_world_size()}", flush=True)
finished = torch.zeros(1)
while finished < dist.get_world_size():
    time.sleep(1)
    if Path("/tmp/crash").exists():
        Path("/tmp/crash").unlink()
        raise RuntimeError("told to crash")
    finished = torch.tensor([float(Path("/tmp/finish").exists())])
    dist.all_reduce(finished)
dist.destroy_process_group()
