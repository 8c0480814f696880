"""Adds up a one from every worker with the framework that the argument names, and then talks to nobody."""

import os
import sys
import time


def with_torch() -> float:
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    total = torch.ones(1)
    dist.all_reduce(total)
    return float(total)


def with_tensorflow() -> float:
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    return float(strategy.reduce("SUM", strategy.run(tf.function(lambda: tf.constant(1.0))), axis=None))


def with_jax() -> float:
    import jax
    from jax.experimental import multihost_utils

    address, size, rank = (os.environ[f"JAX_{name}"] for name in ("COORDINATOR_ADDRESS", "NUM_PROCESSES", "PROCESS_ID"))
    jax.distributed.initialize(address, int(size), int(rank), cluster_detection_method="deactivate")
    return float(multihost_utils.process_allgather(1.0).sum())


total = {"torch": with_torch, "tensorflow": with_tensorflow, "jax": with_jax}[sys.argv[1]]()
print(f"sum={total:.0f}", flush=True)
time.sleep(3600)
