import fcntl
import json
import os
import pickle
import pty
import struct
import subprocess
import sys
import termios

import pytest
from jupyter_client.manager import run_kernel

from around import end_pod, eventually, in_background, kubectl
from trainyard import CustomTrainer, JobFailedError, NotFoundError, options


def train():
    pass


def running(client, **fields):
    name = client.train(trainer=CustomTrainer(train), **fields)
    return client.wait_for_job_status(name, {"Running"}, 60, 0.1, show_progress=False)


def report_progress(client, name):
    """Writes what the controller would on a report from an agent, which simulated pods don't have."""
    metrics = [{"name": "loss", "value": "0.23"}]
    report = {"progressPercentage": 45, "metrics": metrics, "lastUpdatedTime": "2030-01-01T00:00:00Z"}
    patch = {"status": {"trainerStatus": report, "progressSummary": {"done": "45%", "loss": "0.23"}}}
    kubectl("patch", "trainjob", name, "--subresource=status", "--type=merge", "--patch", json.dumps(patch))
    return eventually(lambda: client.get_job(name).progress)


def test_a_log_gets_a_line_for_each_change_and_callbacks_every_poll(client, capsys):
    job = running(client)
    progress = report_progress(client, job.name)
    assert (progress.percent, progress.metrics) == (45, {"loss": "0.23"})
    seen = []

    def finish_at_the_fifth(polled):
        seen.append(polled.status)
        if len(seen) == 5:
            end_pod(job.steps[0].pod_name)

    done = client.wait_for_job_status(job.name, polling_interval=0.1, callbacks=[finish_at_the_fifth])
    assert (done.status, done.phase, seen[:5], seen[-1]) == ("Complete", "Succeeded", ["Running"] * 5, "Complete")
    lines = capsys.readouterr().err.split("\n")
    assert [line for line in lines if "Running" in line] == [f"{job.name}: Running, 45%, loss 0.23"]
    assert lines[-2].startswith(f"{job.name}: Succeeded, 100%")

    assert client.wait_for_job_status(job.name, {"Running"}).status == "Complete"
    with pytest.raises(RuntimeError, match="has succeeded, so it will never be Failed"):
        client.wait_for_job_status(job.name, {"Failed"})


def test_a_terminal_gets_a_bar(client):
    job = running(client)
    report_progress(client, job.name)
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    script = f"import trainyard; trainyard.TrainerClient().wait_for_job_status({job.name!r}, {{'Running'}})"
    subprocess.run([sys.executable, "-c", script], stderr=terminal, check=True)
    drawn = os.read(screen, 1 << 16).decode()
    assert f"\r{job.name}: Running  45%|" in drawn
    assert "loss 0.23" in drawn


def test_a_notebook_trains_a_cells_function_and_gets_a_bar(client, tmp_path, monkeypatch):
    for variable in "IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR":
        monkeypatch.setenv(variable, str(tmp_path))
    cells = [
        "from trainyard import *\ndef fit():\n    print('from a cell')",
        "client = TrainerClient()\nname = client.train(trainer=CustomTrainer(fit))",
        "client.wait_for_job_status(name, {'Running'}, 60, 0.1)",
    ]
    outputs = []
    with run_kernel() as kernel:
        for cell in cells:
            reply = kernel.execute_interactive(cell, output_hook=outputs.append, timeout=90)
            assert reply["content"]["status"] == "ok", reply["content"]
    drawn = "".join(output["content"]["text"] for output in outputs if output["msg_type"] == "stream")
    assert ": Running   0%|" in drawn.rpartition("\r")[2]
    assert "print('from a cell')" in kubectl("get", "trainjobs", "--output=json")


def test_a_failed_job_raises_with_its_error(client):
    job = running(client, run_policy={"restart": {"limit": 0}})
    end_pod(job.steps[0].pod_name, "KeyError: 'input_idz'")
    with pytest.raises(RuntimeError) as raised:
        client.wait_for_job_status(job.name, polling_interval=0.1)
    error = raised.value
    assert isinstance(error, JobFailedError)
    first, second, _, third, _ = str(error).splitlines()
    assert first == error.error == "KeyError: 'input_idz'"
    assert second.startswith(f"TrainJob {job.name} ended as Failed. Rank 1 in pod node[0]")
    assert third == "Traceback (most recent call last):"
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
    assert client.wait_for_job_status(job.name, {"Complete", "Failed"}).final_failure.rank == 1


def test_a_crash_that_was_survived_is_told_and_not_blamed_for_a_later_end(client, capsys):
    job = running(client, run_policy={"restart": {"inPlace": False}})
    steps = [lambda: end_pod(job.steps[0].pod_name, "KeyError: 'once'")]

    def crash_and_then_stop(polled):
        if steps:
            steps.pop()()
        elif polled.restarts == 1 and polled.phase == "Running":
            kubectl("annotate", "--overwrite", "trainjob", job.name, "trainyard.dev/stop=Preempted")

    with pytest.raises(JobFailedError, match=r"ended as Preempted.*\nIts last failure was: KeyError") as raised:
        client.wait_for_job_status(job.name, timeout=60, polling_interval=0.1, callbacks=[crash_and_then_stop])
    assert "KeyError" not in raised.value.error
    assert capsys.readouterr().err.count("pod node[0] failed: KeyError: 'once'") == 1


def test_a_timeout_says_what_the_job_waits_for(client):
    name = client.train(trainer=CustomTrainer(train, resources_per_node={"example.com/fpga": 1}))
    eventually(lambda: "example.com/fpga" in client.get_job(name).message)
    with pytest.raises(TimeoutError, match=r"is not Running after 0.3 s: it is Pending \(.*example.com/fpga"):
        client.wait_for_job_status(name, {"Running"}, timeout=0.3)
    with pytest.raises(ValueError, match=r"can't wait for \['Done'\]; .* Complete"):
        client.wait_for_job_status(name, {"Done"})


def test_a_deleted_job_is_noticed_though_another_has_its_name(client):
    running(client, options=[options.Name("again")])

    def replace(_):
        kubectl("delete", "trainjob", "again")
        client.train(trainer=CustomTrainer(train), options=[options.Name("again")])

    with pytest.raises(NotFoundError, match="TrainJob again has been deleted"):
        client.wait_for_job_status("again", timeout=60, polling_interval=0.1, callbacks=[replace])


def test_waiting_outlasts_a_broken_connection(client, relay, capsys):
    job, seen = running(client), []
    waiting = in_background(lambda: relay.client.wait_for_job_status(job.name, {"Complete"}, None, 0.1, [seen.append]))
    eventually(lambda: seen)
    relay.cut()
    end_pod(job.steps[0].pod_name)
    eventually(lambda: relay.turned_away > 10)
    relay.mend()
    assert waiting.result(60).status == "Complete"
    assert capsys.readouterr().err.count("no connection to the cluster") == 1
