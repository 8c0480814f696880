"""Learn the class of each item in a sparse table that Fleet's parameter servers hold.

Every pod runs this, and TRAINING_ROLE says as what. Each trainer sees only some of the items, so it can
classify them all only with what the others have pushed to the servers.
"""

import time

import numpy as np
import paddle
from paddle.distributed import fleet

ITEMS, CLASSES, MAX_STEPS = 240, 12, 6000


def batch(items: np.ndarray) -> dict[str, np.ndarray]:
    """Return these items with their classes."""
    classes = np.random.default_rng(0).integers(CLASSES, size=ITEMS)
    return {"items": items[:, None], "labels": classes[items, None]}


def train(scores: paddle.static.Variable, loss: paddle.static.Variable) -> None:
    """Push gradients until every item is classified well."""
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    fleet.init_worker()
    # This program only pulls from the servers.
    test = paddle.static.default_main_program()._prune(scores)
    own, every = batch(np.arange(fleet.worker_index(), ITEMS, fleet.worker_num())), batch(np.arange(ITEMS))

    accuracy = 0.0
    for step in range(1, MAX_STEPS + 1):
        (value,) = executor.run(feed=own, fetch_list=[loss])
        if step % 20 == 0:
            (result,) = executor.run(test, feed={"items": every["items"]}, fetch_list=[scores])
            accuracy = (result.argmax(axis=1) == every["labels"][:, 0]).mean()
            print(f"step={step} loss={value.item():.4f} accuracy={accuracy:.4f}", flush=True)
            if accuracy > 0.95:
                break
        # Gradients are pushed in the background.
        time.sleep(0.01)
    print(f"world_size={fleet.worker_num()} test_accuracy={accuracy:.4f}", flush=True)
    fleet.stop_worker()


def main() -> None:
    """Build the model, then serve it or train it."""
    paddle.enable_static()
    fleet.init()
    items = paddle.static.data("items", [None, 1], "int64")
    labels = paddle.static.data("labels", [None, 1], "int64")
    scores = paddle.reshape(paddle.static.nn.sparse_embedding(items, size=[ITEMS, CLASSES]), [-1, CLASSES])
    loss = paddle.nn.functional.cross_entropy(scores, labels)

    strategy = fleet.DistributedStrategy()
    strategy.a_sync = True
    fleet.distributed_optimizer(paddle.optimizer.SGD(learning_rate=0.2), strategy).minimize(loss)
    if fleet.is_server():
        fleet.init_server()
        fleet.run_server()
    else:
        train(scores, loss)


if __name__ == "__main__":
    main()
