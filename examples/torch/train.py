"""Train a digit classifier with DistributedDataParallel. Start it with torchrun.

It resumes from its last checkpoint with any number of processes, so it survives restarts and resizes.
"""

import argparse
import os
import socket
import time
from pathlib import Path

import torch
import torch.distributed as dist
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

BATCH_SIZE = 128
TEST_SIZE = 360


def positive(text: str) -> int:
    """Parse a flag that must be 1 or more."""
    number = int(text)
    if number < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def parse_args() -> argparse.Namespace:
    """Read the command line, where @FILE stands for the flags in that file."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter, fromfile_prefix_chars="@"
    )
    parser.add_argument("--steps", type=positive, default=300, help="steps to train for, over all restarts")
    parser.add_argument("--step-seconds", type=float, default=0, help="least time a step takes, to mimic a large model")
    parser.add_argument("--log-every", type=positive, default=20, help="steps between lines of the log")
    parser.add_argument("--checkpoint-every", type=positive, default=20, help="steps between checkpoints")
    parser.add_argument("--output", type=Path, default="/workspace/output", help="folder for the checkpoint")
    return parser.parse_args()


def log(line: str) -> None:
    """Print a line in one write, so that the lines of a node's processes don't mix."""
    print(line + "\n", end="", flush=True)


def shuffled(count: int, seed: int) -> Tensor:
    """Return the numbers below count, in an order that every process agrees on."""
    return torch.randperm(count, generator=torch.Generator().manual_seed(seed))


def save(path: Path, step: int, model: nn.Module, optimizer: Optimizer) -> None:
    """Write a checkpoint. A crash at any moment leaves either the old one or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{socket.gethostname()}.partial")
    with partial.open("wb") as file:
        torch.save({"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def restore(path: Path, model: nn.Module, optimizer: Optimizer) -> int:
    """Load the checkpoint, if there is one, and return its step.

    Only rank 0 reads it, since a network file system may show other nodes an older one.
    """
    shared = [torch.load(path) if dist.get_rank() == 0 and path.exists() else None]
    dist.broadcast_object_list(shared)
    checkpoint = shared[0]
    if checkpoint is None:
        return 0
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    return int(checkpoint["step"])


def train(args: argparse.Namespace) -> None:
    """Train up to the last step, and report the accuracy on digits that were held out."""
    rank, world_size = dist.get_rank(), dist.get_world_size()
    heartbeat = os.environ.get("TRAININGJOB_HEARTBEAT")
    checkpoint = args.output / "checkpoint.pt"

    digits = load_digits()
    images = torch.tensor(digits.data / 16, dtype=torch.float32)
    labels = torch.tensor(digits.target)
    order = shuffled(len(labels), seed=0)
    test_set, train_set = order[:TEST_SIZE], order[TEST_SIZE:]

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    done = restore(checkpoint, model, optimizer)
    replica = DistributedDataParallel(model)
    log(f"{'resumed' if done else 'started'} step={done} rank={rank} world_size={world_size} pid={os.getpid()}")

    for step in range(done + 1, args.steps + 1):
        began = time.monotonic()
        # The batch depends only on the step, so the result doesn't depend on how many processes share it.
        batch = train_set[shuffled(len(train_set), seed=step)[:BATCH_SIZE]][rank::world_size]
        loss = nn.functional.cross_entropy(replica(images[batch]), labels[batch], reduction="sum") / BATCH_SIZE
        optimizer.zero_grad()
        # DistributedDataParallel averages the gradients, and these shares must add up.
        (loss * world_size).backward()
        optimizer.step()

        if rank == 0 and (step % args.checkpoint_every == 0 or step == args.steps):
            save(checkpoint, step, model, optimizer)
        if step % args.log_every == 0:
            total = loss.detach()
            dist.all_reduce(total)
            log(f"step={step} world_size={world_size} loss={total:.4f}")
        if heartbeat:
            Path(heartbeat).touch()
        time.sleep(max(0, began + args.step_seconds - time.monotonic()))

    if heartbeat:
        # With no file there is no stall, however long testing and shutting down take.
        Path(heartbeat).unlink(missing_ok=True)
    with torch.no_grad():
        accuracy = (model(images[test_set]).argmax(dim=1) == labels[test_set]).float().mean()
    log(f"test_accuracy={accuracy:.4f}")


def main() -> None:
    """Join the other processes and train."""
    args = parse_args()
    dist.init_process_group("gloo")
    train(args)
    # A process that left early would break the connections of those still at work.
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
