import os

import kubeflow.trainer
import pytest

from around import kubectl, stored
from trainyard import (
    ClusterError,
    CustomTrainer,
    CustomTrainerContainer,
    HuggingFaceModelInitializer,
    Initializer,
    KubernetesBackendConfig,
    NotFoundError,
    RuntimeKind,
    TrainerClient,
    TrainJobTemplate,
    UnavailableError,
    options,
)


def train():
    pass


def test_every_shipped_runtime_accepts_a_function(client):
    launchers = {}
    for runtime in client.list_runtimes():
        elastic = {"elastic": {"policy": "Manual", "maxNodes": 2}} if runtime.name == "paddle-elastic" else {}
        name = client.train(runtime, trainer=CustomTrainer(func=train, num_nodes=1), run_policy=elastic)
        assert client.get_job(name).runtime == runtime
        launchers[runtime.name] = " ".join(runtime.trainer.command)
    assert launchers == {
        "deepspeed-distributed": "mpirun python3",
        "jax-distributed": "python3",
        "mpi-distributed": "mpirun python3",
        "paddle-distributed": "python -m paddle.distributed.launch",
        "paddle-elastic": "python -m paddle.distributed.launch",
        "paddle-parameter-server": "python",
        "tensorflow-distributed": "python3",
        "tensorflow-parameter-server": "python3",
        "torch-distributed": "torchrun",
        "xgboost-distributed": "python3",
    }


def test_options_and_trainyards_fields_reach_the_job(client):
    pod = options.PodTemplatePatch(spec=options.PodSpecPatch(node_selector={"pool": "a"}))
    role = options.ReplicatedJobPatch("node", options.JobTemplatePatch(spec=options.JobSpecPatch(pod)))
    patch = options.TrainingRuntimeSpecPatch(options.JobSetTemplatePatch(spec=options.JobSetSpecPatch([role])))
    template = TrainJobTemplate(
        trainer=CustomTrainer(func=train, num_nodes=2, resources_per_node={"cpu": 0.5}),
        initializer=Initializer(model=HuggingFaceModelInitializer("hf://owner/name")),
    )
    name = client.train(
        **template,
        options=[
            options.Name("all"),
            options.Labels({"team": "a"}),
            options.ActiveDeadlineSeconds(600),
            options.RuntimePatch(patch),
        ],
        run_policy={"restart": {"limit": 2}},
        workspace={"size": "1Gi"},
        roles=[{"name": "node", "terminationGracePeriodSeconds": 5}],
    )
    job = stored("trainjob", "all")
    spec = job["spec"]
    assert (name, job["metadata"]["labels"], spec["activeDeadlineSeconds"]) == ("all", {"team": "a"}, 600)
    assert spec["runtimeRef"]["name"] == "torch-distributed"
    assert (spec["runPolicy"]["restart"], spec["workspace"]) == ({"limit": 2}, {"size": "1Gi"})
    assert spec["roles"] == [{"name": "node", "terminationGracePeriodSeconds": 5}]
    assert spec["initializer"]["model"]["storageUri"] == "hf://owner/name"
    assert [patch["manager"] for patch in spec["runtimePatches"]] == [
        "trainer.kubeflow.org/kubeflow-sdk",
        "trainyard.dev/python",
    ]


def test_a_container_gets_its_command_or_admissions_warning(client):
    container = CustomTrainerContainer(image="example.com/train:1")
    name = client.train(trainer=container, options=[options.TrainerCommand(["run"]), options.TrainerArgs(["-v"])])
    assert stored("trainjob", name)["spec"]["trainer"] == {"image": container.image, "command": ["run"], "args": ["-v"]}
    with pytest.warns(UserWarning, match='role "node" runs without Trainyard\'s agent'):
        client.train(trainer=container)


def test_a_namespaces_runtime_hides_the_clusters(client):
    shipped = client.get_runtime("jax-distributed")
    spec = stored("clustertrainingruntime", "jax-distributed")["spec"]
    spec["mlPolicy"]["numNodes"] = 3
    own = {"apiVersion": "trainyard.dev/v1alpha1", "kind": "TrainingRuntime", "metadata": {"name": shipped.name}}
    kubectl("create", "--filename=-", stdin=own | {"spec": spec})

    [listed] = [runtime for runtime in client.list_runtimes() if runtime.name == shipped.name]
    assert (listed.kind, listed.trainer.framework, listed.trainer.num_nodes) == (RuntimeKind.TRAINING_RUNTIME, "jax", 3)
    assert client.get_job(client.train(shipped.name, trainer=CustomTrainer(train))).runtime == listed
    assert client.get_job(client.train(shipped, trainer=CustomTrainer(train))).runtime == shipped


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"options": [options.Name("taken")]}, r"taken exists already; .* delete_job\('taken'\)"),
        ({"options": [options.Name("My_Job")]}, r"metadata\.name.* lower"),
        ({"runtime": "torch"}, "has no runtime torch; choose one of .*torch-distributed"),
        ({"run_policy": {"time_limit_seconds": 5}}, r"spec\.runPolicy\.time_limit_seconds.* such as timeLimitSeconds"),
        ({"workspace": "10Gi"}, r"refused: \[spec\.workspace: .* must be of type object: \"string\"\]$"),
        ({"mounts": [{"path": "/data"}]}, r"spec\.trainer\.mounts\[0\].*claimName"),
        ({"mounts": [{"path": "/data", "claimName": "sets"}]}, "mounts: .* no PersistentVolumeClaim sets; create it"),
        ({"env_from": [{"secretRef": {"name": "hf"}}]}, "env_from: .* no Secret hf; create it"),
        ({"workspace": {"claimName": "team"}}, "workspace: .* no PersistentVolumeClaim team; create it"),
        ({"roles": [{"name": "ps"}]}, r"spec\.roles\[0\]\.name.* it has node"),
    ],
)
def test_a_refusal_is_one_line_and_makes_nothing(client, arguments, message):
    if "taken" in message:
        client.train(trainer=CustomTrainer(train), **arguments)
    before = {job.name for job in client.list_jobs()}
    with pytest.raises(ClusterError, match=message) as raised:
        client.train(trainer=CustomTrainer(train), **arguments)
    assert "\n" not in str(raised.value)
    assert {job.name for job in client.list_jobs()} <= before


def test_a_missing_job_or_right_or_connection_has_its_remedy(client, relay):
    for method in client.get_job, client.get_job_logs, client.get_job_events, client.wait_for_job_status:
        with pytest.raises(NotFoundError, match=r"has no TrainJob missing; list_jobs\(\)"):
            method("missing")
    with pytest.raises(ClusterError, match="ask for the role edit in namespace default"):
        TrainerClient(KubernetesBackendConfig(namespace="default")).list_jobs()
    admin = KubernetesBackendConfig(config_file=os.environ["ADMIN_KUBECONFIG"], namespace="missing")
    with pytest.raises(NotFoundError, match="namespace missing doesn't exist"):
        TrainerClient(admin).train(trainer=CustomTrainer(train))
    relay.cut()
    with pytest.raises(UnavailableError, match=r"^no connection to the cluster at https://127.*; check the network"):
        relay.client.train(trainer=CustomTrainer(train))


def test_deleting_takes_one_job(client):
    kept, doomed = (client.train(trainer=CustomTrainer(train)) for _ in range(2))
    for name in "", None:
        with pytest.raises(ValueError, match="is not the name of"):
            client.delete_job(name)
    client.delete_job(doomed)
    kubectl("wait", "--for=delete", f"trainjob/{doomed}")
    assert client.get_job(kept).name == kept
    with pytest.raises(NotFoundError, match=f"has no TrainJob {doomed}"):
        client.delete_job(doomed)


def test_kubeflows_client_still_asks_for_kubeflows_jobs(client):
    name = client.train(trainer=CustomTrainer(train))
    with pytest.raises(RuntimeError, match="Failed to get TrainJob") as raised:
        kubeflow.trainer.TrainerClient().get_job(name)
    assert "trainer.kubeflow.org" in str(raised.value.__cause__)


def test_a_job_for_multikueue_may_name_what_only_workers_have_and_its_log_is_said_to_be_there(client, caplog):
    mounts = [{"path": "/data", "claimName": "on-the-workers"}]
    name = client.train(trainer=CustomTrainer(func=train), mounts=mounts, multikueue=True)
    assert stored("trainjob", name)["spec"]["managedBy"] == "kueue.x-k8s.io/multikueue"
    assert client.wait_for_job_status(name, {"Queued"}).reason == "KueueNotInstalled"

    kubectl("annotate", "trainjob", name, "trainyard.dev/worker-cluster=east")
    assert client.get_job(name).worker_cluster == "east"
    assert list(client.get_job_logs(name)) == []
    assert "on a worker cluster (east)" in caplog.text
