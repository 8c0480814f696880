"""Train a classifier with ParameterServerStrategy. Every pod runs this, and TF_CONFIG says as what.

The chief computes nothing: the weights live on the servers, and the workers run the steps.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

CLASSES, FEATURES = 12, 16


def clusters(labels: np.ndarray, seed: int) -> np.ndarray:
    """Return a point near the centre of each label's cluster."""
    centres = np.random.default_rng(0).normal(size=(CLASSES, FEATURES))
    noise = np.random.default_rng(seed).normal(scale=0.5, size=(len(labels), FEATURES))
    points: np.ndarray = (centres[labels] + noise).astype(np.float32)
    return points


def report(weights: np.ndarray) -> None:
    """Print the accuracy on points that were not trained on."""
    labels = np.tile(np.arange(CLASSES), 50)
    accuracy = ((clusters(labels, seed=0) @ weights).argmax(axis=1) == labels).mean()
    print(f"weights={np.abs(weights).sum():.4f} test_accuracy={accuracy:.4f}", flush=True)


def coordinate(resolver: tf.distribute.cluster_resolver.ClusterResolver, steps: int, result: Path) -> None:
    """Hand the steps to the workers, and save the weights."""
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        weights = tf.Variable(tf.zeros([FEATURES, CLASSES]))
    print(f"weights_on={weights.device}", flush=True)

    @tf.function
    def train_step(points: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, points @ weights))
        weights.assign_sub(0.2 * tape.gradient(loss, weights))
        return loss

    labels = np.tile(np.arange(CLASSES), 16)
    for step in range(1, steps + 1):
        loss = coordinator.schedule(train_step, args=(tf.constant(clusters(labels, seed=step)), tf.constant(labels)))
        if step % 10 == 0:
            coordinator.join()
            print(f"step={step} loss={loss.fetch():.4f}", flush=True)
    coordinator.join()

    report(weights.numpy())
    result.parent.mkdir(parents=True, exist_ok=True)
    partial = result.with_suffix(".partial.npy")
    np.save(partial, weights.numpy())
    partial.replace(result)


def main() -> None:
    """Play this pod's part."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--steps", type=int, default=100, help="steps to train for")
    parser.add_argument("--result", type=Path, default="/workspace/output/weights.npy", help="file for the weights")
    args = parser.parse_args()

    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    if resolver.task_type == "chief":
        coordinate(resolver, args.steps, args.result)
    elif resolver.task_type == "evaluator":
        while not args.result.exists():
            time.sleep(1)
        report(np.load(args.result))
    else:
        # This never returns. Trainyard stops the pod when the chief has finished.
        tf.distribute.Server(resolver.cluster_spec(), resolver.task_type, resolver.task_id, protocol="grpc").join()


if __name__ == "__main__":
    main()
