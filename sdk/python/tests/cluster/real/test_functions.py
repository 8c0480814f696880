import json
import runpy

import pytest

from around import eventually, in_background, kubectl, mount_package_index
from samples import AWKWARD
from trainyard import CustomTrainer, JobFailedError

AGAIN = "--- Trainyard starts the program again ---"

# It prints what it has got, and fails in its first start.
ECHO = f'''
def echo(given):
    import json, os, tiny
    print(json.dumps([r"""{AWKWARD}""", given, os.environ["GIVEN"], tiny.VERSION, os.getuid()]))
    if os.environ["TRAININGJOB_REPLICA_RESTARTCOUNT"] == "0":
        raise KeyError("first start")
'''


def test_text_and_packages_survive_a_restart_in_place_as_a_user_on_a_read_only_root(client, tmp_path):
    (tmp_path / "echo.py").write_text(ECHO, encoding="utf-8")
    trainer = CustomTrainer(
        func=runpy.run_path(str(tmp_path / "echo.py"))["echo"],
        func_args={"given": AWKWARD},
        env={"GIVEN": AWKWARD},
        # The index has no NumPy, so the image's has to do.
        packages_to_install=["tiny>=2; python_version >= '3'", "numpy>=2"],
        pip_index_urls=["file:///index"],
    )
    confined = {"runAsUser": 1000, "runAsNonRoot": True, "readOnlyRootFilesystem": True}
    name = client.train(trainer=trainer, options=[mount_package_index(confined)], run_policy={"restart": {"limit": 1}})

    log = list(client.get_job_logs(name, follow=True))
    job = client.wait_for_job_status(name)
    assert [(failure.error, failure.rank) for failure in job.failures] == [("KeyError: 'first start'", 0)]
    assert [json.loads(line) for line in log if line.startswith('["')] == [[*[AWKWARD] * 3, "2.0", 1000]] * 2
    assert (log.count("Installing packages_to_install"), log.count(AGAIN)) == (1, 1)


def test_mounts_and_env_from_reach_the_function(client):
    def read():
        import os
        from pathlib import Path

        print(Path("/settings/RATE").read_text(), os.environ["RATE"])

    kubectl("create", "configmap", "settings", "--from-literal=RATE=0.1")
    name = client.train(
        "jax-distributed",
        trainer=CustomTrainer(read, image=client.get_runtime("torch-distributed").trainer.image),
        mounts=[{"path": "/settings", "configMap": "settings"}],
        env_from=[{"configMapRef": {"name": "settings"}}],
    )
    assert list(client.get_job_logs(name, follow=True)) == ["0.1 0.1"]


def test_a_failed_job_raises_with_the_exception_of_the_rank_at_fault(client):
    def fail():
        import os
        import signal

        if os.environ["RANK"] == "1":
            print({"input_ids": 1}["input_idz"])
        signal.pause()

    name = client.train(trainer=CustomTrainer(fail, num_nodes=2), run_policy={"restart": {"limit": 0}})
    with pytest.raises(JobFailedError, match=r"^KeyError: 'input_idz'\n.*Rank 1 in pod node\[1\]") as raised:
        client.wait_for_job_status(name, polling_interval=0.2)
    assert 'print({"input_ids": 1}["input_idz"])' in str(raised.value)
    assert "KeyError: 'input_idz'" in client.get_job_logs(name, step="node-1")

    kubectl("delete", "pods", f"--selector=trainyard.dev/trainjob-name={name}")
    assert list(client.get_job_logs(name, step="node-1"))[-1] == "KeyError: 'input_idz'"


def test_logs_follow_a_broken_connection_and_new_pods_and_progress_arrives(client, relay):
    def count():
        import itertools
        import os
        import time

        from trainyard import update_trainjob_status

        for step in itertools.count():
            print(os.environ["TRAININGJOB_REPLICA_RESTARTCOUNT"], step)
            update_trainjob_status(progress_percent=45, metrics={"loss": 0.25})
            time.sleep(0.05)

    # This runtime starts no launcher, so nothing else is in the log.
    image = client.get_runtime("torch-distributed").trainer.image
    name = client.train("jax-distributed", trainer=CustomTrainer(count, image=image))
    lines = []
    following = in_background(lambda: [lines.append(line) for line in relay.client.get_job_logs(name, follow=True)])

    eventually(lambda: "0 5" in lines)
    relay.cut()
    eventually(lambda: relay.turned_away > 2)
    printed_meanwhile = list(client.get_job_logs(name))[-1]
    relay.mend()
    eventually(lambda: printed_meanwhile in lines)
    progress = eventually(lambda: client.get_job(name).progress)
    assert (progress.percent, progress.metrics) == (45, {"loss": "0.25"})

    [before] = client.get_job(name).steps
    kubectl("annotate", "trainjob", name, "trainyard.dev/restart=new-pods")
    eventually(lambda: "1 5" in lines)
    assert client.get_job(name).steps[0].pod_name != before.pod_name
    kubectl("annotate", "trainjob", name, "trainyard.dev/stop=Failed")
    following.result(60)

    first = lines.index("1 0")
    assert lines == [f"0 {step}" for step in range(first)] + [f"1 {step}" for step in range(len(lines) - first)]
