import pytest

from around import end_pod, eventually, kubectl, stored
from trainyard import CustomTrainer, HuggingFaceDatasetInitializer, Initializer


def train():
    pass


def running(client, *arguments, **fields):
    return client.wait_for_job_status(client.train(*arguments, **fields), {"Running"}, 60, 0.1)


@pytest.mark.parametrize(
    ("runtime", "pods"),
    [
        ("torch-distributed", {"node-0": "node-0-0", "node-1": "node-0-1"}),
        ("paddle-parameter-server", {"node-0": "trainer-0-0", "node-1": "trainer-0-1", "pserver-0": "pserver-0-0"}),
        ("mpi-distributed", {"node-0": "launcher-0-0", "node-1": "node-0-0", "node-2": "node-0-1"}),
        (
            "tensorflow-parameter-server",
            {"node-0": "chief-0-0", "node-1": "worker-0-0", "node-2": "worker-0-1", "ps-0": "ps-0-0"},
        ),
    ],
)
def test_every_role_has_steps(client, runtime, pods):
    job = running(client, runtime, trainer=CustomTrainer(train, num_nodes=2, resources_per_node={"memory": "1Gi"}))
    assert (job.status, job.phase, job.num_nodes) == ("Running", "Running", 2)
    found = [(step.name, step.pod_name.removeprefix(f"{job.name}-").rpartition("-")[0]) for step in job.steps]
    assert found == list(pods.items())
    with pytest.raises(ValueError, match=r"has no step 'node-3'; choose one of .*node-0"):
        client.get_job_logs(job.name, step="node-3")


def test_an_initializer_is_a_step_and_the_job_is_not_running_yet(client):
    initializer = Initializer(dataset=HuggingFaceDatasetInitializer("hf://owner/name"))
    name = client.train(initializer=initializer, trainer=CustomTrainer(train))
    eventually(lambda: [step.name for step in client.get_job(name).steps] == ["dataset-initializer"])
    job = client.wait_for_job_status(name, {"Creating"}, 60, 0.1)
    assert job.status == "Created"
    assert list(client.get_job_logs(name)) == []


def test_a_missing_runtime_or_an_unknown_device_breaks_nothing(client):
    own = {"apiVersion": "trainyard.dev/v1alpha1", "kind": "TrainingRuntime", "metadata": {"name": "own"}}
    kubectl("create", "--filename=-", stdin=own | {"spec": stored("clustertrainingruntime", "jax-distributed")["spec"]})
    orphan = running(client, "own", trainer=CustomTrainer(train)).name
    kubectl("delete", "trainingruntime", "own")
    unplaced = client.train(trainer=CustomTrainer(train, resources_per_node={"example.com/fpga": 2}))
    eventually(lambda: client.get_job(unplaced).steps)

    jobs = {job.name: job for job in client.list_jobs()}
    assert (jobs[orphan].runtime.name, jobs[orphan].runtime.trainer.image) == ("own", "Unknown")
    assert [(step.name, step.status) for step in jobs[orphan].steps] == [("node-0", "Running")]
    assert [(step.device, step.device_count) for step in jobs[unplaced].steps] == [("fpga", "2")]
    of_torch = [job.name for job in client.list_jobs(client.get_runtime("torch-distributed"))]
    assert unplaced in of_torch
    assert orphan not in of_torch


def test_events_cover_the_job_and_its_earlier_pods_and_no_other_job(client):
    other = running(client, trainer=CustomTrainer(train))
    job = running(client, trainer=CustomTrainer(train), run_policy={"restart": {"inPlace": False}})
    first = job.steps[0].pod_name
    end_pod(first, "KeyError: 'lost'")
    eventually(lambda: [step.pod_name != first for step in client.get_job(job.name).steps] == [True])
    eventually(lambda: any("KeyError: 'lost'" in event.message for event in client.get_job_events(job.name)))

    events = client.get_job_events(job.name)
    assert {"TrainJob", "Job", "Pod"} <= {event.involved_object_kind for event in events}
    assert (first, "Scheduled") in [(event.involved_object_name, event.reason) for event in events]
    assert not any(event.involved_object_name.startswith(other.name) for event in events)
    assert events == sorted(events, key=lambda event: event.event_time)
    [failure] = client.get_job(job.name).failures
    assert (failure.error, failure.pod, failure.rank, failure.exit_code) == ("KeyError: 'lost'", first, 1, 1)
