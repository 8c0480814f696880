"""Train with Accelerate. Start it with torchrun.

It resumes from its last complete checkpoint, saves and stops on SIGTERM, and reports its progress.
"""

import argparse
import json
import os
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path
from urllib.request import Request, urlopen

import torch
from accelerate import Accelerator, DataLoaderConfiguration
from accelerate.utils import broadcast_object_list, set_seed
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

VOCABULARY = 64
BATCH_SIZE = 16
KEEP_CHECKPOINTS = 2


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200, help="steps to train for, over all restarts")
    parser.add_argument("--save-every", type=int, default=20, help="steps between checkpoints")
    parser.add_argument("--output", type=Path, default="/workspace/output", help="a folder that all nodes share")
    return parser.parse_args()


def make_data() -> TensorDataset:
    """Stands in for your data: each token is followed by the next number."""
    tokens = torch.randint(VOCABULARY, (512,), generator=torch.Generator().manual_seed(0))
    return TensorDataset(tokens, (tokens + 1) % VOCABULARY)


def batches(accelerator: Accelerator, loader: DataLoader, batches_done: int) -> Iterator[list[torch.Tensor]]:
    """Go through the data, epoch after epoch, from where the last start left off."""
    epoch, skip = divmod(batches_done, len(loader))
    while True:
        loader.set_epoch(epoch)
        yield from accelerator.skip_first_batches(loader, skip)
        epoch, skip = epoch + 1, 0


def prune(checkpoints: Path) -> Path | None:
    """Delete torn and old checkpoints, and return the newest complete one. Only rank 0 may call this."""
    folders = sorted(checkpoints.glob("checkpoint-*"), key=lambda folder: int(folder.name.split("-")[1]))
    kept = [folder for folder in folders if (folder / "complete").exists()][-KEEP_CHECKPOINTS:]
    for folder in folders:
        if folder not in kept:
            shutil.rmtree(folder)
    return kept[-1] if kept else None


def flush(folder: Path) -> None:
    """Write out what this node still has in memory of the folder's files."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())


def save(accelerator: Accelerator, folder: Path) -> None:
    """Write a checkpoint, and mark it once all ranks have written their files."""
    accelerator.save_state(str(folder))
    accelerator.wait_for_everyone()
    if accelerator.is_local_main_process:
        flush(folder)
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        (folder / "complete").touch()
        prune(folder.parent)
    accelerator.wait_for_everyone()


class Progress:
    """Prints the loss, and posts it to the job's status where there is one."""

    def __init__(self, first_step: int, steps: int) -> None:
        self.first_step, self.steps, self.began = first_step, steps, time.monotonic()

    def report(self, step: int, loss: float) -> None:
        print(f"step={step} loss={loss:.4f}", flush=True)
        if not (url := os.environ.get("KUBEFLOW_TRAINER_SERVER_URL")):
            return
        seconds_per_step = (time.monotonic() - self.began) / (step - self.first_step)
        status = {
            "lastUpdatedTime": datetime.now(timezone.utc).isoformat(),
            "progressPercentage": 100 * step // self.steps,
            "estimatedRemainingSeconds": round(seconds_per_step * (self.steps - step)),
            "metrics": [{"name": "loss", "value": f"{loss:.4g}"}, {"name": "step", "value": str(step)}],
        }
        try:
            token = Path(os.environ["KUBEFLOW_TRAINER_SERVER_TOKEN"]).read_text().strip()
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
            urlopen(Request(url, json.dumps({"trainerStatus": status}).encode(), headers), timeout=2).close()
        except Exception as error:  # No report is worth the end of the training.
            print(f"could not report progress: {error!r}", flush=True)


def main() -> None:
    args = parse_args()
    # torchrun signals a rank's whole process group. Data loaders leave it, since their death would crash the rank.
    os.register_at_fork(after_in_child=os.setpgrp)
    accelerator = Accelerator(
        cpu=not torch.accelerator.is_available(),
        dataloader_config=DataLoaderConfiguration(use_seedable_sampler=True, data_seed=0),
    )
    set_seed(0, device_specific=True)
    model = nn.Sequential(nn.Embedding(VOCABULARY, 32), nn.Dropout(0.1), nn.Linear(32, VOCABULARY))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    # With a generator of its own, the loader leaves alone the random numbers that a checkpoint restores.
    loader = DataLoader(make_data(), BATCH_SIZE, shuffle=True, num_workers=1, generator=torch.Generator())
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)

    checkpoints = args.output / "checkpoints"
    # Rank 0 chooses for all, since a network file system may show other nodes an older listing.
    [latest] = broadcast_object_list([prune(checkpoints) if accelerator.is_main_process else None])
    done = 0
    if latest:
        accelerator.load_state(str(latest))
        done = int(latest.name.split("-")[1])

    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    progress = Progress(done, args.steps)
    steps = range(done + 1, args.steps + 1)
    for step, (tokens, targets) in zip(steps, batches(accelerator, loader, done), strict=False):
        loss = nn.functional.cross_entropy(model(tokens), targets)
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()

        if accelerator.is_main_process and (step % 10 == 0 or step == args.steps):
            progress.report(step, loss.item())
        # The signal may have reached only some ranks, and all must stop at the same step.
        if signals:
            accelerator.set_trigger()
        stopping = accelerator.check_trigger()
        if stopping or step % args.save_every == 0:
            save(accelerator, checkpoints / f"checkpoint-{step}")
        if stopping:
            accelerator.end_training()
            # Not 0, which would mean that the training is done.
            sys.exit(128 + signal.SIGTERM)

    accelerator.save_model(model, args.output / "final")
    accelerator.wait_for_everyone()
    accelerator.end_training()


if __name__ == "__main__":
    main()
