"""Train a classifier with paddle.DataParallel. Start it with python -m paddle.distributed.launch.

Each process sees only some of the classes, so the model learns them all only if gradients are exchanged.
It resumes from its last checkpoint with any number of processes, so it survives restarts and resizes.
"""

import argparse
import pickle
import socket
import time
from pathlib import Path

import numpy as np
import paddle
import paddle.distributed as dist

CLASSES, FEATURES = 12, 16


def clusters(labels: np.ndarray, seed: int) -> np.ndarray:
    """Return a point near the centre of each label's cluster."""
    centres = np.random.default_rng(0).normal(size=(CLASSES, FEATURES))
    noise = np.random.default_rng(seed).normal(scale=0.5, size=(len(labels), FEATURES))
    points: np.ndarray = (centres[labels] + noise).astype(np.float32)
    return points


def save(path: Path, step: int, model: paddle.nn.Layer) -> None:
    """Write a checkpoint. A crash at any moment leaves either the old one or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{socket.gethostname()}.partial")
    partial.write_bytes(pickle.dumps((step, {name: value.numpy() for name, value in model.state_dict().items()})))
    partial.replace(path)


def restore(path: Path, model: paddle.nn.Layer) -> int:
    """Load the checkpoint, if there is one, and return its step.

    Rank 0's counts, since a network file system may show other nodes an older one.
    """
    step = 0
    if dist.get_rank() == 0 and path.exists():
        step, weights = pickle.loads(path.read_bytes())
        model.set_state_dict(weights)
    shared = paddle.to_tensor([step])
    if dist.get_world_size() > 1:
        dist.broadcast(shared, src=0)
    return int(shared.item())


def main() -> None:
    """Join the other processes, train, and report the accuracy on every class."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--steps", type=int, default=100, help="steps to train for, over all restarts")
    parser.add_argument("--step-seconds", type=float, default=0, help="pause after a step, to mimic a large model")
    parser.add_argument("--output", type=Path, default="/workspace/output", help="folder for the checkpoint")
    args = parser.parse_args()
    checkpoint = args.output / "checkpoint.pickle"

    dist.init_parallel_env()
    rank, world_size = dist.get_rank(), dist.get_world_size()
    model = paddle.nn.Linear(FEATURES, CLASSES)
    done = restore(checkpoint, model)
    # This copies rank 0's weights to the others.
    replica = paddle.DataParallel(model)
    optimizer = paddle.optimizer.SGD(learning_rate=0.2, parameters=replica.parameters())
    print(f"{'resumed' if done else 'started'} step={done} rank={rank} world_size={world_size}", flush=True)

    labels = np.tile(np.arange(rank % CLASSES, CLASSES, world_size), 16)
    for step in range(done + 1, args.steps + 1):
        scores = replica(paddle.to_tensor(clusters(labels, seed=step * world_size + rank)))
        loss = paddle.nn.functional.cross_entropy(scores, paddle.to_tensor(labels))
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        if step % 10 == 0:
            if rank == 0:
                save(checkpoint, step, model)
            print(f"step={step} world_size={world_size} loss={loss.item():.4f}", flush=True)
        time.sleep(args.step_seconds)

    labels = np.tile(np.arange(CLASSES), 50)
    accuracy = (model(paddle.to_tensor(clusters(labels, seed=0))).numpy().argmax(axis=1) == labels).mean()
    print(f"world_size={world_size} weights={np.abs(model.weight.numpy()).sum():.4f} test_accuracy={accuracy:.4f}")


if __name__ == "__main__":
    main()
