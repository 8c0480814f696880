"""Runs a function in each of the other runtimes. test/e2e/sdk picks these tests by the start of their names."""

import json

import pytest

from around import eventually, kubectl, mount_package_index, stored
from samples import AWKWARD
from trainyard import CustomTrainer, JobFailedError

NO_RETRIES = {"restart": {"limit": 0}}


def log_of(client, runtime, trainer, run_policy=NO_RETRIES, **fields):
    name = client.train(runtime, trainer=trainer, run_policy=run_policy, **fields)
    log = list(client.get_job_logs(name, follow=True))
    client.wait_for_job_status(name)
    return log


def test_torch_lists_its_packages(client, capsys):
    client.get_runtime_packages(client.get_runtime("torch-distributed"))
    assert "scikit-learn" in capsys.readouterr().out
    eventually(lambda: client.list_jobs() == [])


def test_torch_restarts_from_standby(client):
    def idle():
        import signal
        import sys

        print("warm" if "torch" in sys.modules else "cold")
        import torch  # noqa: F401

        signal.pause()

    name = client.train(trainer=CustomTrainer(idle), run_policy={"restart": {"standby": True}})

    def standby_is_ready():
        conditions = stored("trainjob", name).get("status", {}).get("conditions", [])
        return ("StandbyReady", "True") in [(condition["type"], condition["status"]) for condition in conditions]

    eventually(standby_is_ready)
    kubectl("annotate", "trainjob", name, "trainyard.dev/restart=now")
    starts = (line for line in client.get_job_logs(name, follow=True) if line in ("cold", "warm"))
    assert (next(starts), next(starts)) == ("cold", "warm")


def test_torch_fails_with_the_package_that_is_missing(client):
    def train():
        pass

    trainer = CustomTrainer(train, packages_to_install=["tiny>=3"], pip_index_urls=["file:///index"])
    name = client.train(trainer=trainer, options=[mount_package_index()], run_policy=NO_RETRIES)
    with pytest.raises(JobFailedError, match=r"^Error: packages_to_install: .*No matching distribution .* tiny>=3"):
        client.wait_for_job_status(name)


def test_mpi_gives_every_node_the_function_and_its_packages(client):
    def gather(given):
        import json
        import os

        import tiny
        from mpi4py import MPI

        ranks = MPI.COMM_WORLD.gather([given, os.environ["GIVEN"], tiny.VERSION])
        if ranks:
            print(json.dumps(ranks))

    trainer = CustomTrainer(gather, {"given": AWKWARD}, num_nodes=2, env={"GIVEN": AWKWARD})
    trainer.packages_to_install, trainer.pip_index_urls = ["tiny>=2"], ["file:///index"]
    log = log_of(client, "mpi-distributed", trainer, options=[mount_package_index()])
    assert json.dumps([[AWKWARD, AWKWARD, "2.0"]] * 2) in log


def test_mpi_fails_if_one_rank_raises(client):
    def fail():
        from mpi4py import MPI

        if MPI.COMM_WORLD.rank == 1:
            raise KeyError("input_idz")
        MPI.COMM_WORLD.barrier()

    name = client.train("mpi-distributed", trainer=CustomTrainer(fail, num_nodes=2), run_policy=NO_RETRIES)
    with pytest.raises(JobFailedError, match=r"^KeyError: 'input_idz'"):
        client.wait_for_job_status(name, timeout=120)


def test_deepspeed(client):
    def add_ranks():
        import os

        import deepspeed
        import torch

        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        deepspeed.init_distributed(dist_backend="gloo")
        total = torch.tensor(int(os.environ["RANK"]) + 1)
        torch.distributed.all_reduce(total)
        print(f"local rank {os.environ['LOCAL_RANK']} has {total}")

    assert client.get_runtime("deepspeed-distributed").trainer.framework == "deepspeed"
    log = log_of(client, "deepspeed-distributed", CustomTrainer(add_ranks, num_nodes=2))
    assert log.count("local rank 0 has 3") == 2


def test_jax(client):
    def gather():
        import os

        import jax
        from jax.experimental import multihost_utils

        jax.distributed.initialize(
            os.environ["JAX_COORDINATOR_ADDRESS"],
            int(os.environ["JAX_NUM_PROCESSES"]),
            int(os.environ["JAX_PROCESS_ID"]),
            cluster_detection_method="deactivate",
        )
        print("sum", multihost_utils.process_allgather(jax.process_index() + 1).sum())

    assert "sum 3" in log_of(client, "jax-distributed", CustomTrainer(gather, num_nodes=2))


def test_xgboost(client):
    def reduce():
        import os

        import numpy
        from xgboost import collective, tracker

        host, port, task = (os.environ[f"DMLC_{name}"] for name in ("TRACKER_URI", "TRACKER_PORT", "TASK_ID"))
        if task == "0":
            server = tracker.RabitTracker(int(os.environ["DMLC_NUM_WORKER"]), "0.0.0.0", int(port))
            server.start()
        with collective.CommunicatorContext(dmlc_tracker_uri=host, dmlc_tracker_port=int(port), dmlc_task_id=task):
            print("sum", collective.allreduce(numpy.array([int(task) + 1]), collective.Op.SUM)[0])
        if task == "0":
            server.wait_for()

    assert "sum 3" in log_of(client, "xgboost-distributed", CustomTrainer(reduce, num_nodes=2))


def test_tensorflow(client):
    def reduce():
        import tensorflow as tf

        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        own = strategy.run(lambda: tf.constant(strategy.cluster_resolver.task_id + 1.0))
        print("sum", int(strategy.reduce("SUM", own, axis=None)))

    assert "sum 3" in log_of(client, "tensorflow-distributed", CustomTrainer(reduce, num_nodes=2))


def test_tensorflow_with_servers_has_the_chief_as_its_first_step(client):
    def coordinate():
        import tensorflow as tf

        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        if resolver.task_type != "chief":
            tf.distribute.Server(resolver.cluster_spec(), resolver.task_type, resolver.task_id, "grpc").join()
        with tf.distribute.ParameterServerStrategy(resolver).scope():
            print("stored on", tf.Variable(1.0).device.split("/")[1])

    assert "stored on job:ps" in log_of(client, "tensorflow-parameter-server", CustomTrainer(coordinate))


@pytest.mark.parametrize("runtime", ["paddle-distributed", "paddle-elastic"])
def test_paddle(client, runtime):
    def reduce():
        import paddle
        import paddle.distributed as dist

        dist.init_parallel_env()
        total = paddle.to_tensor([dist.get_rank() + 1.0])
        dist.all_reduce(total)
        print("sum", int(total[0]))

    elastic = {"elastic": {"policy": "Manual", "minNodes": 2, "maxNodes": 2}} if runtime == "paddle-elastic" else {}
    trainer = CustomTrainer(reduce, num_nodes=2, env={"PADDLE_DISTRI_BACKEND": "gloo"})
    assert "sum 3" in log_of(client, runtime, trainer, NO_RETRIES | elastic)


def test_paddle_with_servers_runs_the_function_in_both_roles(client):
    def tell_role():
        import os
        import signal

        print("role", os.environ["TRAINING_ROLE"])
        signal.pause()

    name = client.train("paddle-parameter-server", trainer=CustomTrainer(tell_role))
    assert next(client.get_job_logs(name, follow=True)) == "role TRAINER"
    assert next(client.get_job_logs(name, step="pserver-0", follow=True)) == "role PSERVER"
