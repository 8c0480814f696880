"""Trains until the rank $CULPRIT does what $FAULT says, in the job's first start. It tidies up as scripts often do."""

import atexit
import ctypes
import os
import signal
import time
from pathlib import Path

import torch
import torch.distributed as dist


def misbehave(fault: str) -> None:
    if fault == "KeyError":
        print({"input_ids": 1}["input_idz"])
    elif fault == "SyntaxError":
        Path("/tmp/typo.py").write_text("def step(:\n")
        __import__("runpy").run_path("/tmp/typo.py")
    elif fault == "ImportError":
        __import__("flash_attention")
    elif fault == "segfault":
        ctypes.string_at(0)
    elif fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "sleep":
        time.sleep(3600)


dist.init_process_group("gloo")
guilty = str(dist.get_rank()) == os.getenv("CULPRIT") and os.environ["TRAININGJOB_REPLICA_RESTARTCOUNT"] == "0"
if guilty:
    # An experiment tracker flushes at exit.
    atexit.register(time.sleep, float(os.getenv("FLUSH", "0")))
try:
    for step in range(6):
        print(f"step {step}", flush=True)
        if guilty and step == 3:
            misbehave(os.environ["FAULT"])
        dist.all_reduce(torch.ones(1))
        time.sleep(0.1)
    dist.barrier()
finally:
    dist.destroy_process_group()
