"""Trains for a moment, says how it began and what it has computed, and then keeps its group busy."""

import os
import sys
import time

how = "warm" if "torch" in sys.modules else "cold"
if os.getenv("LATE_THREADS"):
    os.environ["MKL_NUM_THREADS"] = "1"

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402

unseeded = torch.randint(1 << 60, ()).item()
dist.init_process_group("gloo")
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout()))
optimizer = torch.optim.Adam(model.parameters())
for _ in range(20):
    loss = model(torch.randn(4, 8)).square().sum()
    loss.backward()
    optimizer.step()
facts = (how, dist.get_rank(), dist.get_world_size(), os.getpid(), loss.item().hex(), unseeded)
print("began {} {} {} {} {} {}\n".format(*facts), end="", flush=True)
while True:
    dist.all_reduce(torch.ones(1))
    time.sleep(0.1)
