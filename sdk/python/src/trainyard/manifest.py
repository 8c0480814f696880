"""Writes the TrainJob for a call of train()."""

import copy
import secrets
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kubeflow.trainer import BuiltinTrainer, CustomTrainer, CustomTrainerContainer, DataCacheInitializer, Initializer
from kubeflow.trainer.backends.kubernetes import utils as kubeflow

from trainyard import function
from trainyard.api import API_VERSION, Object
from trainyard.jobs import MULTIKUEUE
from trainyard.runtimes import Template

Trainer = CustomTrainer | CustomTrainerContainer | BuiltinTrainer
Fields = Mapping[str, object]


@dataclass(frozen=True)
class Extras:
    """The fields of a TrainJob that Kubeflow's lacks. The API server checks them."""

    run_policy: Fields | None = None
    workspace: Fields | None = None
    roles: Sequence[Fields] | None = None
    mounts: Sequence[Fields] | None = None
    env_from: Sequence[Fields] | None = None
    multikueue: bool = False


def refuse_unsupported(trainer: Trainer | None, initializer: Initializer | None) -> None:
    if isinstance(trainer, BuiltinTrainer):
        raise ValueError(
            "trainer: BuiltinTrainer is not supported, since Trainyard has no TorchTune runtime; "
            "call the recipe from a CustomTrainer's function"
        )
    if not isinstance(trainer, Trainer | None):
        raise ValueError(f"trainer: {trainer!r} is no trainer; give a CustomTrainer or a CustomTrainerContainer")
    if not isinstance(initializer, Initializer | None):
        raise ValueError(
            f"initializer: {type(initializer).__name__} is no Initializer; wrap it: Initializer(dataset=…)"
        )
    if initializer and isinstance(initializer.dataset, DataCacheInitializer):
        raise ValueError(
            "initializer.dataset: DataCacheInitializer is not supported, since Trainyard has no data cache; "
            "use S3DatasetInitializer or HuggingFaceDatasetInitializer"
        )


def build(
    from_options: Object, template: Template, trainer: Trainer | None, initializer: Initializer | None, extras: Extras
) -> Object:
    """Completes the part of a job that the options have written."""
    job = copy.deepcopy(from_options) | {"apiVersion": API_VERSION, "kind": "TrainJob"}
    job.setdefault("metadata", {}).setdefault("name", secrets.choice(string.ascii_lowercase) + secrets.token_hex(5))
    spec = job.setdefault("spec", {})
    spec["runtimeRef"] = {"name": template.name, "kind": template.kind.value}

    program = spec.get("trainer", {}) | _without_unset(mounts=extras.mounts, envFrom=extras.env_from)
    if isinstance(trainer, CustomTrainer | CustomTrainerContainer):
        program |= _without_unset(
            image=trainer.image,
            numNodes=trainer.num_nodes,
            resourcesPerNode=_resources(trainer.resources_per_node) if trainer.resources_per_node else None,
            env=_env(trainer.env) if trainer.env else None,
        )
    if isinstance(trainer, CustomTrainer):
        program["command"] = function.command(trainer, template)
        spec.setdefault("runtimePatches", []).append(function.volume_patch(template))
    spec |= _without_unset(
        trainer=program or None,
        initializer=_downloads(initializer) if initializer else None,
        runPolicy=extras.run_policy,
        workspace=extras.workspace,
        roles=extras.roles,
        managedBy=MULTIKUEUE if extras.multikueue else None,
    )
    return job


def _without_unset(**fields: object) -> Object:
    return {name: value for name, value in fields.items() if value is not None}


def _env(variables: Mapping[str, str]) -> list[Object]:
    for name, value in variables.items():
        if not isinstance(value, str):
            raise ValueError(f"env[{name!r}]: {value!r} is not a string; convert it with str()")
    # The kubelet would expand $(NAME), and turn $$ into $.
    return [{"name": name, "value": value.replace("$", "$$")} for name, value in variables.items()]


def _resources(per_node: Mapping[str, object]) -> Object:
    # Kubeflow knows the short names, such as gpu. The API takes a fraction only as a string.
    written = kubeflow.get_resources_per_node({name: str(amount) for name, amount in per_node.items()})
    return dict(written.to_dict())


def _downloads(initializer: Initializer) -> Object | None:
    downloads = {}
    if initializer.dataset:
        downloads["dataset"] = kubeflow.get_dataset_initializer(initializer.dataset).to_dict()
    if initializer.model:
        downloads["model"] = kubeflow.get_model_initializer(initializer.model).to_dict()
    for download in downloads.values():
        download["env"] = _env({variable["name"]: variable["value"] for variable in download["env"]})
    return downloads or None
