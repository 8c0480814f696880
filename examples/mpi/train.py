"""Train a classifier whose gradients are averaged by MPI. Start it with mpirun.

Each rank sees only some of the classes, so the model learns them all only if gradients are exchanged.
"""

import numpy as np
from mpi4py import MPI

CLASSES, FEATURES, STEPS = 12, 16, 100


def clusters(labels: np.ndarray, seed: int) -> np.ndarray:
    """Return a point near the centre of each label's cluster."""
    centres = np.random.default_rng(0).normal(size=(CLASSES, FEATURES))
    noise = np.random.default_rng(seed).normal(scale=0.5, size=(len(labels), FEATURES))
    points: np.ndarray = (centres[labels] + noise).astype(np.float32)
    return points


def main() -> None:
    """Train, and report the accuracy on every class."""
    world = MPI.COMM_WORLD
    weights = np.zeros((FEATURES, CLASSES))
    labels = np.tile(np.arange(world.rank % CLASSES, CLASSES, world.size), 16)
    for step in range(1, STEPS + 1):
        points = clusters(labels, seed=step * world.size + world.rank)
        odds = np.exp(points @ weights)
        errors = odds / odds.sum(axis=1, keepdims=True) - np.eye(CLASSES)[labels]
        gradient = points.T @ errors / len(labels)
        world.Allreduce(MPI.IN_PLACE, gradient)
        weights -= 0.2 * gradient / world.size

    labels = np.tile(np.arange(CLASSES), 50)
    accuracy = ((clusters(labels, seed=0) @ weights).argmax(axis=1) == labels).mean()
    result = f"world_size={world.size} weights={np.abs(weights).sum():.4f} test_accuracy={accuracy:.4f}"
    # One write keeps the ranks' lines apart.
    print(f"host={MPI.Get_processor_name()} {result}\n", end="", flush=True)


if __name__ == "__main__":
    main()
