"""Train a classifier with MultiWorkerMirroredStrategy, which finds its peers in TF_CONFIG.

Each worker sees only some of the classes, so the model learns them all only if gradients are exchanged.
"""

import numpy as np
import tensorflow as tf

CLASSES, FEATURES, STEPS = 12, 16, 100


def clusters(labels: np.ndarray, seed: int) -> np.ndarray:
    """Return a point near the centre of each label's cluster."""
    centres = np.random.default_rng(0).normal(size=(CLASSES, FEATURES))
    noise = np.random.default_rng(seed).normal(scale=0.5, size=(len(labels), FEATURES))
    points: np.ndarray = (centres[labels] + noise).astype(np.float32)
    return points


def main() -> None:
    """Join the other workers, train, and report the accuracy on every class."""
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    rank, world_size = strategy.cluster_resolver.task_id, strategy.cluster_resolver.cluster_spec().num_tasks("worker")
    with strategy.scope():
        # Such a variable is updated by the mean of what every replica adds to it.
        weights = tf.Variable(tf.zeros([FEATURES, CLASSES]), aggregation=tf.VariableAggregation.MEAN)

    def replica_step(points: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, points @ weights))
        weights.assign_sub(0.2 * tape.gradient(loss, weights))
        return loss

    @tf.function
    def train_step(points: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return strategy.reduce("MEAN", strategy.run(replica_step, args=(points, labels)), axis=None)

    labels = np.tile(np.arange(rank % CLASSES, CLASSES, world_size), 16)
    for step in range(1, STEPS + 1):
        loss = train_step(clusters(labels, seed=step * world_size + rank), labels)
        if step % 10 == 0:
            print(f"step={step} world_size={world_size} loss={loss:.4f}", flush=True)

    labels, learned = np.tile(np.arange(CLASSES), 50), weights.numpy()
    accuracy = ((clusters(labels, seed=0) @ learned).argmax(axis=1) == labels).mean()
    print(f"world_size={world_size} weights={np.abs(learned).sum():.4f} test_accuracy={accuracy:.4f}", flush=True)


if __name__ == "__main__":
    main()
