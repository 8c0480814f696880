"""Finds runtimes, and reads what a client needs from them."""

from dataclasses import dataclass

from kubeflow.common.constants import UNKNOWN
from kubeflow.trainer import Runtime, RuntimeKind, RuntimeTrainer, TrainerType
from kubeflow.trainer.constants import constants

from trainyard.api import GROUP, Api, Object
from trainyard.errors import NotFoundError

INITIALIZERS = (constants.DATASET_INITIALIZER, constants.MODEL_INITIALIZER)
_STEP_LABEL = f"{GROUP}/trainjob-ancestor-step"
_FRAMEWORK_LABEL = f"{GROUP}/framework"
_FRAMEWORKS = ("torch", "paddle", "tensorflow", "jax", "xgboost", "mpi")
# A namespace's runtime hides the cluster's of the same name, so it comes first.
_PLURALS = {
    RuntimeKind.TRAINING_RUNTIME: "trainingruntimes",
    RuntimeKind.CLUSTER_TRAINING_RUNTIME: "clustertrainingruntimes",
}


@dataclass
class Template:
    """A runtime as the cluster stores it. That of a job whose runtime is gone has an empty spec."""

    kind: RuntimeKind
    name: str
    stored: Object

    @property
    def ml_policy(self) -> Object:
        return dict(self.stored.get("spec", {}).get("mlPolicy", {}))

    @property
    def framework(self) -> str | None:
        return next((name for name in _FRAMEWORKS if name in self.ml_policy), None)

    @property
    def trainer_role(self) -> str | None:
        """The role that gets the job's command."""
        return next((name for name in self._roles if self._step_of(name) == "trainer"), None)

    @property
    def training_containers(self) -> dict[str, Object]:
        """The main container of each role that is no initializer."""
        return {
            name: main_container(job["spec"]["template"])
            for name, job in self._roles.items()
            if self._step_of(name) not in INITIALIZERS
        }

    def initializer_step(self, role: str) -> str | None:
        """Says which initializer a role is, if any. Those that Trainyard adds are named after their step."""
        step = self._step_of(role) if role in self._roles else role
        return step if step in INITIALIZERS else None

    @property
    def launcher(self) -> tuple[str, ...]:
        """The words that start a Python script in this framework."""
        if self.framework == "torch":
            return ("torchrun",)
        if self.framework == "paddle":
            return ("python",) if "pserver" in self._roles else ("python", "-m", "paddle.distributed.launch")
        return ("mpirun", "python3") if self.framework == "mpi" else ("python3",)

    def describe(self) -> Runtime:
        containers = self.training_containers
        trainer = containers.get(self.trainer_role or "", {})
        node = containers.get(constants.NODE, trainer) if self.framework == "mpi" else trainer
        nodes = self.ml_policy.get("numNodes", 1)
        device, count = devices(node)
        label = self.stored.get("metadata", {}).get("labels", {}).get(_FRAMEWORK_LABEL)
        description = RuntimeTrainer(
            trainer_type=TrainerType.CUSTOM_TRAINER,
            framework=label or self.framework or UNKNOWN,
            image=trainer.get("image", UNKNOWN),
            num_nodes=nodes,
            device=device,
            device_count=str(int(count) * nodes) if count.isdigit() else count,
        )
        description.set_command(self.launcher)
        return Runtime(name=self.name, kind=self.kind, trainer=description)

    @property
    def _roles(self) -> dict[str, Object]:
        job_set = self.stored.get("spec", {}).get("template", {}).get("spec", {})
        return {role["name"]: role["template"] for role in job_set.get("replicatedJobs", [])}

    def _step_of(self, role: str) -> str:
        return str(self._roles[role].get("metadata", {}).get("labels", {}).get(_STEP_LABEL, ""))


def main_container(pod: Object) -> Object:
    """Returns the container named node of a pod or a pod template, or else its first."""
    containers: list[Object] = pod["spec"]["containers"]
    return next((container for container in containers if container["name"] == constants.NODE), containers[0])


def devices(container: Object) -> tuple[str, str]:
    """Returns what a container computes on and how many it has, such as ("gpu", "8")."""
    resources = container.get("resources", {})
    amounts = resources.get("requests", {}) | resources.get("limits", {})
    kinds = {key: "npu" if key == constants.NPU_LABEL else key.rpartition("/")[2] for key in amounts}
    known = [key for key, kind in kinds.items() if kind in ("gpu", "tpu", "npu") or kind.startswith("mig-")]
    others = [key for key in amounts if "/" in key]
    for key in [*known, *others, constants.CPU_LABEL]:
        if str(amounts.get(key, 0)) != "0":
            return kinds[key], str(amounts[key])
    return UNKNOWN, UNKNOWN


def every(api: Api) -> list[Template]:
    """Lists the namespace's runtimes, and then the cluster's."""
    return [
        Template(kind, stored["metadata"]["name"], stored)
        for kind, plural in _PLURALS.items()
        for stored in api.items(plural)
    ]


def find(api: Api, name: str, kind: RuntimeKind | None = None) -> Template:
    for candidate in [kind] if kind else _PLURALS:
        try:
            return Template(candidate, name, api.get(_PLURALS[candidate], name))
        except NotFoundError:
            continue
    names = ", ".join(sorted({template.name for template in every(api)}))
    remedy = f"choose one of {names}" if names else "ask the platform team to install some"
    raise NotFoundError(f"runtime: namespace {api.namespace} has no runtime {name}; {remedy}", 404)


def reference(job: Object) -> tuple[RuntimeKind, str]:
    """Returns the kind and the name of a job's runtime."""
    ref = job["spec"]["runtimeRef"]
    namespaced = ref.get("kind") == RuntimeKind.TRAINING_RUNTIME.value
    return RuntimeKind.TRAINING_RUNTIME if namespaced else RuntimeKind.CLUSTER_TRAINING_RUNTIME, ref["name"]


def of_job(api: Api, job: Object) -> Template:
    kind, name = reference(job)
    try:
        return Template(kind, name, api.get(_PLURALS[kind], name))
    except NotFoundError:
        return Template(kind, name, {})
