"""Train with transformers' Trainer. Start it with torchrun.

It resumes from its last complete checkpoint, saves and stops on SIGTERM, and reports its progress.
"""

import argparse
import os
import shutil
import signal
import sys
from pathlib import Path

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list, reduce
from transformers import (
    GPT2Config,
    GPT2LMHeadModel,
    Trainer,
    TrainerCallback,
    TrainerControl,
    TrainerState,
    TrainingArguments,
    set_seed,
)

VOCABULARY = 64
BATCH_SIZE = 16
KEEP_CHECKPOINTS = 2


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200, help="steps to train for, over all restarts")
    parser.add_argument("--save-every", type=int, default=20, help="steps between checkpoints")
    parser.add_argument("--output", type=Path, default="/workspace/output", help="a folder that all nodes share")
    return parser.parse_args()


def make_data() -> list[dict[str, torch.Tensor]]:
    """Stands in for your data: each token is followed by the next number."""
    rows = (torch.arange(512)[:, None] + torch.arange(8)) % VOCABULARY
    return [{"input_ids": row, "labels": row} for row in rows]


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


class Checkpoints(TrainerCallback):
    """Marks each checkpoint once all ranks have written it. After SIGTERM it saves one more, and exits."""

    def __init__(self) -> None:
        self.signals: list[int] = []
        self.stopping = False

    def on_train_begin(self, *_: object, **__: object) -> None:
        signal.signal(signal.SIGTERM, lambda number, _: self.signals.append(number))

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        if state.global_step >= state.max_steps:
            # Resumed from its last step, Trainer would take one more. The final model is saved instead.
            control.should_save = False
        # The signal may have reached only some ranks, and all must stop at the same step.
        elif reduce(torch.tensor(len(self.signals), device=args.device), "sum") > 0:
            self.stopping = control.should_save = True
            control.should_evaluate = False

    def on_save(self, args: TrainingArguments, state: TrainerState, *_: object, **__: object) -> None:
        ranks = PartialState()
        folder = Path(args.output_dir, f"checkpoint-{state.global_step}")
        ranks.wait_for_everyone()
        if ranks.is_local_main_process:
            flush(folder)
        ranks.wait_for_everyone()
        if ranks.is_main_process:
            (folder / "complete").touch()
            prune(folder.parent)
        ranks.wait_for_everyone()
        if self.stopping:
            ranks.destroy_process_group()
            # Not 0, which would mean that the training is done.
            sys.exit(128 + signal.SIGTERM)


def main() -> None:
    args = parse_args()
    # torchrun signals a rank's whole process group. Data loaders leave it, since their death would crash the rank.
    os.register_at_fork(after_in_child=os.setpgrp)
    checkpoints = args.output / "checkpoints"
    # Trainer reports progress by itself. Leave out save_total_limit and enable_jit_checkpoint: Checkpoints does both.
    settings = TrainingArguments(
        output_dir=str(checkpoints),
        max_steps=args.steps,
        save_steps=args.save_every,
        per_device_train_batch_size=BATCH_SIZE,
        learning_rate=1e-2,
        logging_steps=10,
        disable_tqdm=True,
        dataloader_num_workers=1,
        ddp_find_unused_parameters=False,
        use_cpu=not torch.accelerator.is_available(),
    )
    set_seed(settings.seed)
    config = GPT2Config(vocab_size=VOCABULARY, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
    trainer = Trainer(GPT2LMHeadModel(config), settings, train_dataset=make_data(), callbacks=[Checkpoints()])

    # Rank 0 chooses for all, since a network file system may show other nodes an older listing.
    [latest] = broadcast_object_list([prune(checkpoints) if trainer.is_world_process_zero() else None])
    trainer.train(resume_from_checkpoint=str(latest) if latest else None)

    trainer.save_model(str(args.output / "final"))
    trainer.accelerator.wait_for_everyone()
    trainer.accelerator.end_training()


if __name__ == "__main__":
    main()
