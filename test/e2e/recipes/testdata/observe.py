"""Runs a training script unchanged, and holds it at the moments where a test wants to strike.

    torchrun observe.py SCRIPT --journals FOLDER --tear RANK STEP --await-sigterm STEP...

Each rank writes to FOLDER/journal-RANK what it does, a line at a time.
"""

import argparse
import os
import runpy
import shutil
import signal
import sys
import threading
import time
from pathlib import Path

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

parser = argparse.ArgumentParser()
parser.add_argument("--journals", type=Path, required=True)
parser.add_argument("--tear", type=int, nargs=2, required=True, help="whose save of which step hangs, once")
parser.add_argument("--await-sigterm", type=int, nargs="*", default=[], help="steps in which rank 1 waits for it")
parser.add_argument("--slow", type=int, help="a step that outlasts the 5 s between two reports of transformers")
parser.add_argument("script")
args = parser.parse_args()
rank = int(os.environ["RANK"])
journal = args.journals / f"journal-{rank}"


def note(line: str) -> None:
    with journal.open("a") as file:
        print(line, file=file)


def await_sigterm(step: int) -> None:
    """Leaves the script's own handler as it is."""
    reader, writer = os.pipe2(os.O_NONBLOCK)
    os.set_blocking(reader, True)
    signal.set_wakeup_fd(writer)
    note(f"waiting in step {step} in process {os.getpid()}")
    while os.read(reader, 1)[0] != signal.SIGTERM:
        pass
    signal.set_wakeup_fd(-1)


def after_step(optimizer: torch.optim.Optimizer, *_: object) -> None:
    # Adam's own count, which is right only if the script has restored the optimizer.
    step = int(next(iter(optimizer.state.values()))["step"])
    note(f"step {step}")
    if step == args.slow:
        time.sleep(5)
    if step in args.await_sigterm and rank == 1:
        await_sigterm(step)


def tear(target: object) -> None:
    """Leaves half of a file that was just written, as a slow disk would, and waits to be killed."""
    torn_rank, torn_step = args.tear
    if rank != torn_rank or f"/checkpoint-{torn_step}/" not in str(target) or "torn" in journal.read_text():
        return
    path = Path(str(target))
    os.truncate(path, path.stat().st_size // 2)
    # This stands for a file that the next save of this step wouldn't overwrite, such as another shard.
    path.with_name("leftover").touch()
    note(f"torn {path} by process {os.getpid()}")
    threading.Event().wait()


real_save, real_copyfile = torch.save, shutil.copyfile


def save(value: object, f: object, **options: object) -> None:
    real_save(value, f, **options)
    tear(f)


def copyfile(source: str, target: str, *, follow_symlinks: bool = True) -> str:
    """Lightning saves to the temporary folder, and copies from there if that is on another file system."""
    real_copyfile(source, target, follow_symlinks=follow_symlinks)
    tear(target)
    return target


torch.save = save
shutil.copyfile = copyfile  # type: ignore[assignment]
register_optimizer_step_post_hook(after_step)
sys.argv = [args.script]
runpy.run_path(args.script, run_name="__main__")
