"""Train a classifier with JAX, on a batch that is sharded over every device of every process.

Each process sees only some of the classes, so the model learns them all only if gradients are exchanged.
"""

import os

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

CLASSES, FEATURES, BATCH_SIZE, STEPS = 12, 16, 96, 100


def clusters(labels: np.ndarray, seed: int) -> np.ndarray:
    """Return a point near the centre of each label's cluster."""
    centres = np.random.default_rng(0).normal(size=(CLASSES, FEATURES))
    noise = np.random.default_rng(seed).normal(scale=0.5, size=(len(labels), FEATURES))
    points: np.ndarray = (centres[labels] + noise).astype(np.float32)
    return points


def cross_entropy(weights: jax.Array, points: jax.Array, labels: jax.Array) -> jax.Array:
    """Return the mean loss of a batch."""
    return -(jax.nn.log_softmax(points @ weights) * jax.nn.one_hot(labels, CLASSES)).sum(axis=1).mean()


def train_step(weights: jax.Array, points: jax.Array, labels: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return the next weights, and the loss."""
    loss, gradient = jax.value_and_grad(cross_entropy)(weights, points, labels)
    return weights - 0.2 * gradient, loss


def main() -> None:
    """Join the other processes, train, and report the accuracy on every class."""
    rank, world_size = int(os.environ["JAX_PROCESS_ID"]), int(os.environ["JAX_NUM_PROCESSES"])
    # Left to detect its cluster, JAX would ask a cloud's metadata server.
    jax.distributed.initialize(
        os.environ["JAX_COORDINATOR_ADDRESS"], world_size, rank, cluster_detection_method="deactivate"
    )
    mesh = Mesh(np.array(jax.devices()), ("batch",))
    sharded, replicated = NamedSharding(mesh, PartitionSpec("batch")), NamedSharding(mesh, PartitionSpec())
    compiled = jax.jit(train_step, out_shardings=replicated)

    weights = jax.make_array_from_process_local_data(replicated, np.zeros((FEATURES, CLASSES), np.float32))
    labels = np.resize(np.arange(rank % CLASSES, CLASSES, world_size, dtype=np.int32), BATCH_SIZE)
    for step in range(1, STEPS + 1):
        batch = clusters(labels, seed=step * world_size + rank), labels
        weights, loss = compiled(weights, *jax.make_array_from_process_local_data(sharded, batch))
        if step % 10 == 0:
            print(f"step={step} world_size={jax.process_count()} loss={float(loss):.4f}", flush=True)

    labels, learned = np.tile(np.arange(CLASSES, dtype=np.int32), 50), np.asarray(weights)
    accuracy = ((clusters(labels, seed=0) @ learned).argmax(axis=1) == labels).mean()
    print(f"world_size={jax.process_count()} weights={np.abs(learned).sum():.4f} test_accuracy={accuracy:.4f}")
    jax.distributed.shutdown()


if __name__ == "__main__":
    main()
