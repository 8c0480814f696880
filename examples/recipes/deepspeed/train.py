"""Train with DeepSpeed's ZeRO. Start it with torchrun.

It resumes from its last complete checkpoint, saves and stops on SIGTERM, and reports its progress.
"""

import argparse
import itertools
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

import deepspeed
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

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


def make_loader(data: TensorDataset, batches_done: int, rank: int, world_size: int) -> DataLoader:
    """Go through this rank's share of the data, epoch after epoch, from where the last start left off."""
    sampler = DistributedSampler(data, world_size, rank)

    def indices() -> Iterator[int]:
        for epoch in itertools.count():
            sampler.set_epoch(epoch)
            yield from sampler

    rest = itertools.islice(indices(), batches_done * BATCH_SIZE, None)
    return DataLoader(data, BATCH_SIZE, sampler=rest, num_workers=1)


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


def save(engine: deepspeed.DeepSpeedEngine, folder: Path) -> None:
    """Write a checkpoint, and mark it once all ranks have written their files."""
    # This returns when all ranks have.
    engine.save_checkpoint(str(folder))
    if engine.local_rank == 0:
        flush(folder)
    dist.barrier()
    if engine.global_rank == 0:
        (folder / "complete").touch()
        prune(folder.parent)
    dist.barrier()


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
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(VOCABULARY, 32), nn.Dropout(0.1), nn.Linear(32, VOCABULARY))
    config = {
        "train_micro_batch_size_per_gpu": BATCH_SIZE,
        "optimizer": {"type": "AdamW", "params": {"lr": 1e-2, "torch_adam": True}},
        # The default bucket takes 2 GB, which only a large model needs.
        "zero_optimization": {"stage": 2, "reduce_bucket_size": 1_000_000},
    }
    # On CPUs DeepSpeed would first compile this extension, which only inference uses.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    engine, *_ = deepspeed.initialize(model=model, model_parameters=model.parameters(), config=config)
    rank, world_size = dist.get_rank(), dist.get_world_size()

    checkpoints = args.output / "checkpoints"
    # Rank 0 chooses for all, since a network file system may show other nodes an older listing.
    latest = [prune(checkpoints) if rank == 0 else None]
    dist.broadcast_object_list(latest)
    # Where it finds no files, load_checkpoint only warns.
    if latest[0] and engine.load_checkpoint(str(latest[0]))[0] is None:
        raise RuntimeError(f"rank {rank} can't load {latest[0]}: do all nodes share that folder?")

    signals: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
    progress = Progress(engine.global_steps, args.steps)
    accumulation = engine.gradient_accumulation_steps()
    batches = iter(make_loader(make_data(), engine.global_steps * accumulation, rank, world_size))
    for step in range(engine.global_steps + 1, args.steps + 1):
        # DeepSpeed saves no random state, so each step has a seed of its own.
        torch.manual_seed(step * world_size + rank)
        for tokens, targets in itertools.islice(batches, accumulation):
            loss = nn.functional.cross_entropy(engine(tokens.to(engine.device)), targets.to(engine.device))
            engine.backward(loss)
            engine.step()

        if rank == 0 and (step % 10 == 0 or step == args.steps):
            progress.report(step, loss.item())
        # The signal may have reached only some ranks, and all must stop at the same step.
        stopping = torch.tensor(len(signals), device=engine.device)
        dist.all_reduce(stopping)
        if stopping or step % args.save_every == 0:
            save(engine, checkpoints / f"checkpoint-{step}")
        if stopping:
            dist.destroy_process_group()
            # Not 0, which would mean that the training is done.
            sys.exit(128 + signal.SIGTERM)

    if not engine.save_16bit_model(str(args.output / "final")):
        raise RuntimeError("with ZeRO stage 3, set stage3_gather_16bit_weights_on_model_save")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
