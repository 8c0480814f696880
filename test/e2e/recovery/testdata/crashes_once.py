"""Rank 1 raises in the job's first start. Later starts train without end."""

import os
import time

import torch.distributed as dist

dist.init_process_group("gloo")
if dist.get_rank() == 1 and os.environ["TRAININGJOB_REPLICA_RESTARTCOUNT"] == "0":
    raise KeyError("input_idz")
dist.barrier()
print("trained", flush=True)
time.sleep(3600)
