"""Train with Lightning's Trainer. Start it with torchrun.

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

import lightning
import torch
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


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Embedding(VOCABULARY, 32), nn.Dropout(0.1), nn.Linear(32, VOCABULARY))

    def train_dataloader(self) -> DataLoader:
        # Resumed in the middle of an epoch, Lightning would start an ordinary loader from its first batch.
        batches_done = self.global_step * self.trainer.accumulate_grad_batches
        return make_loader(make_data(), batches_done, self.global_rank, self.trainer.world_size)

    def training_step(self, batch: list[torch.Tensor], batch_index: int) -> torch.Tensor:
        # Lightning saves no random state, so each batch has a seed of its own.
        torch.manual_seed(batch_index * self.trainer.world_size + self.global_rank)
        tokens, targets = batch
        loss = nn.functional.cross_entropy(self.layers(tokens), targets)
        self.log("loss", loss)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=1e-2)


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


def save(trainer: lightning.Trainer, folder: Path) -> None:
    """Write a checkpoint, and mark it once all ranks have written their files."""
    # This returns when all ranks have.
    trainer.save_checkpoint(folder / "state.ckpt", weights_only=False)
    if trainer.local_rank == 0:
        flush(folder)
    trainer.strategy.barrier()
    if trainer.is_global_zero:
        (folder / "complete").touch()
        prune(folder.parent)
    trainer.strategy.barrier()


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


class Checkpoints(lightning.Callback):
    """Reports progress and saves. After SIGTERM it saves once more, and exits."""

    def __init__(self, folder: Path, save_every: int) -> None:
        self.folder, self.save_every = folder, save_every
        self.signals: list[int] = []

    def on_train_start(self, trainer: lightning.Trainer, _: object) -> None:
        # This replaces Lightning's own handler, which saves nothing and exits with 0.
        signal.signal(signal.SIGTERM, lambda number, _: self.signals.append(number))
        self.step = trainer.global_step
        self.progress = Progress(self.step, trainer.max_steps)

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: object) -> None:
        if trainer.global_step == self.step:
            return  # Gradients are still being accumulated.
        self.step = trainer.global_step
        if trainer.is_global_zero and (self.step % 10 == 0 or self.step == trainer.max_steps):
            self.progress.report(self.step, trainer.callback_metrics["loss"].item())
        # The signal may have reached only some ranks, and all must stop at the same step.
        stopping = trainer.strategy.reduce_boolean_decision(bool(self.signals), all=False)
        if stopping or self.step % self.save_every == 0:
            save(trainer, self.folder / f"checkpoint-{self.step}")
        if stopping:
            # Not 0, which would mean that the training is done.
            sys.exit(128 + signal.SIGTERM)


def main() -> None:
    args = parse_args()
    # torchrun signals a rank's whole process group. Data loaders leave it, since their death would crash the rank.
    os.register_at_fork(after_in_child=os.setpgrp)
    checkpoints = args.output / "checkpoints"
    trainer = lightning.Trainer(
        num_nodes=int(os.environ.get("GROUP_WORLD_SIZE", "1")),
        devices=int(os.environ.get("LOCAL_WORLD_SIZE", "1")),
        max_steps=args.steps,
        callbacks=[Checkpoints(checkpoints, args.save_every)],
        enable_checkpointing=False,
        use_distributed_sampler=False,
        enable_progress_bar=False,
        logger=False,
    )
    torch.manual_seed(0)
    model = Model()

    # Rank 0 chooses for all, since a network file system may show other nodes an older listing.
    trainer.strategy.setup_environment()
    latest = trainer.strategy.broadcast(prune(checkpoints) if trainer.is_global_zero else None)
    trainer.fit(model, ckpt_path=latest / "state.ckpt" if latest else None)

    trainer.save_checkpoint(args.output / "final" / "model.ckpt", weights_only=True)
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
