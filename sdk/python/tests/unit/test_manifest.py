import kubeflow.trainer
import kubeflow.trainer.options
import pytest

import trainyard
import trainyard.options
from trainyard import (
    BuiltinTrainer,
    ContainerBackendConfig,
    CustomTrainerContainer,
    DataCacheInitializer,
    Initializer,
    LocalProcessBackendConfig,
    RuntimeKind,
    S3DatasetInitializer,
    TorchTuneConfig,
    TrainerClient,
    manifest,
    runtimes,
)

PLAIN = runtimes.Template(RuntimeKind.TRAINING_RUNTIME, "plain", {})


def spec(trainer=None, initializer=None):
    manifest.refuse_unsupported(trainer, initializer)
    return manifest.build({}, PLAIN, trainer, initializer, manifest.Extras())["spec"]


def test_all_that_kubeflow_exports_is_exported():
    assert set(kubeflow.trainer.__all__) <= set(trainyard.__all__) <= set(dir(trainyard))
    assert set(kubeflow.trainer.options.__all__) <= set(dir(trainyard.options))


def test_kubeflows_own_client_keeps_its_api_group():
    from trainyard.constants import constants

    assert constants is kubeflow.trainer.constants.constants
    assert constants.API_VERSION == "trainer.kubeflow.org/v1alpha1"
    assert kubeflow.trainer.TrainerClient is not TrainerClient


def test_resources_have_kubeflows_short_names():
    trainer = CustomTrainerContainer(image="a", resources_per_node={"gpu": 2, "CPU": 0.5, "memory": "1Gi"})
    amounts = {"nvidia.com/gpu": "2", "cpu": "0.5", "memory": "1Gi"}
    assert spec(trainer)["trainer"]["resourcesPerNode"] == {"requests": amounts, "limits": amounts}


def test_an_initializers_secret_is_not_expanded():
    dataset = S3DatasetInitializer("s3://bucket/data", secret_access_key="a$$b")
    assert spec(initializer=Initializer(dataset=dataset))["initializer"] == {
        "dataset": {"storageUri": "s3://bucket/data", "env": [{"name": "SECRET_ACCESS_KEY", "value": "a$$$$b"}]}
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"trainer": BuiltinTrainer(TorchTuneConfig())}, "BuiltinTrainer is not supported.* CustomTrainer"),
        ({"initializer": Initializer(DataCacheInitializer("cache://a/b", "c", 2))}, "DataCacheInitializer.* use S3"),
        ({"initializer": S3DatasetInitializer("s3://a/b")}, "initializer: .* wrap it"),
        ({"trainer": print}, "trainer: .* give a CustomTrainer"),
        ({"trainer": CustomTrainerContainer(image="a", env={"LR": 0.1})}, r"env\['LR'\]: 0.1 is not a string"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        spec(**arguments)


@pytest.mark.parametrize("config", [LocalProcessBackendConfig(), ContainerBackendConfig()])
def test_other_backends_are_refused(config):
    with pytest.raises(ValueError, match=f"{type(config).__name__} is not supported.* kubeflow.trainer.TrainerClient"):
        TrainerClient(config)


def test_a_missing_kubeconfig_has_its_remedy(tmp_path):
    with pytest.raises(trainyard.ClusterError, match=r"can't tell which cluster.* set KUBECONFIG"):
        TrainerClient(trainyard.KubernetesBackendConfig(config_file=str(tmp_path / "missing")))


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"memory": "1Gi"}, ("Unknown", "Unknown")),
        ({"cpu": "500m", "nvidia.com/gpu": "0"}, ("cpu", "500m")),
        ({"cpu": "8", "rdma/hca": "1", "amd.com/gpu": "4"}, ("gpu", "4")),
        ({"cpu": "8", "habana.ai/gaudi": "2"}, ("gaudi", "2")),
        ({"nvidia.com/mig-1g.5gb": "1"}, ("mig-1g.5gb", "1")),
    ],
)
def test_devices(limits, expected):
    assert runtimes.devices({"resources": {"limits": limits}}) == expected
