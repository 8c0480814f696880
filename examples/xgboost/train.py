"""Train boosted trees with XGBoost's collective, with one worker in each pod. Pod 0 also runs the tracker.

Each worker sees only some of the classes, so the model learns them all only if histograms are exchanged.
"""

import os

import numpy as np
import xgboost
from xgboost import collective
from xgboost.tracker import RabitTracker

CLASSES, FEATURES, ROUNDS = 12, 16, 10


def clusters(labels: np.ndarray, seed: int) -> np.ndarray:
    """Return a point near the centre of each label's cluster."""
    centres = np.random.default_rng(0).normal(size=(CLASSES, FEATURES))
    noise = np.random.default_rng(seed).normal(scale=0.5, size=(len(labels), FEATURES))
    points: np.ndarray = (centres[labels] + noise).astype(np.float32)
    return points


def train() -> None:
    """Train, and report the accuracy on every class."""
    rank, world_size = collective.get_rank(), collective.get_world_size()
    labels = np.tile(np.arange(rank % CLASSES, CLASSES, world_size), 200)
    data = xgboost.DMatrix(clusters(labels, seed=rank + 1), labels)
    model = xgboost.train({"objective": "multi:softprob", "num_class": CLASSES, "max_depth": 4}, data, ROUNDS)

    labels = np.tile(np.arange(CLASSES), 50)
    margins = model.inplace_predict(clusters(labels, seed=0), predict_type="margin")
    accuracy = (margins.argmax(axis=1) == labels).mean()
    print(f"world_size={world_size} weights={np.abs(margins).mean():.4f} test_accuracy={accuracy:.4f}", flush=True)


def main() -> None:
    """Start the tracker if this is pod 0, and join it."""
    host, port, task = os.environ["DMLC_TRACKER_URI"], int(os.environ["DMLC_TRACKER_PORT"]), os.environ["DMLC_TASK_ID"]
    tracker = None
    if task == "0":
        tracker = RabitTracker(int(os.environ["DMLC_NUM_WORKER"]), host_ip="0.0.0.0", port=port, sortby="task")
        tracker.start()
    # The retries allow for pod 0 starting last.
    with collective.CommunicatorContext(
        dmlc_tracker_uri=host, dmlc_tracker_port=port, dmlc_task_id=task, dmlc_retry=10
    ):
        train()
    if tracker is not None:
        tracker.wait_for()


if __name__ == "__main__":
    main()
