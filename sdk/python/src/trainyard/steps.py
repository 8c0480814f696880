"""Gives a job's pods the names that Kubeflow's SDK calls steps.

Scripts expect the main log under node-0, whatever the runtime calls its roles. So the training nodes are node-0,
node-1 and so on, after MPI's launcher or TensorFlow's chief where there is one. Any other pod is ROLE-INDEX.
"""

from kubeflow.trainer.constants import constants
from kubeflow.trainer.types.types import Step

from trainyard import runtimes
from trainyard.api import GROUP, Object

ROLE_LABEL = constants.JOBSET_RJOB_NAME_LABEL


def role_of(pod: Object) -> str:
    return str(pod["metadata"]["labels"].get(ROLE_LABEL, ""))


def index_of(pod: Object) -> int:
    annotations = pod["metadata"].get("annotations", {})
    # Only a role of several Jobs has Trainyard's annotation.
    return int(annotations.get(f"{GROUP}/index") or annotations.get(constants.JOB_INDEX_LABEL, 0))


class StepNames:
    """Translates between steps, and the roles and indexes of one job's pods."""

    def __init__(self, job: Object, template: runtimes.Template) -> None:
        self._job_name = job["metadata"]["name"]
        self._template = template
        status = job.get("status", {})
        self._sizes: dict[str, int] = {role["name"]: role["desired"] for role in status.get("roles", [])}
        roles = [*template.training_containers] or [*self._sizes]

        self._head: str | None = None
        self._nodes = template.trainer_role or constants.NODE
        if template.framework == "mpi":
            self._head, self._nodes = template.trainer_role, constants.NODE
        elif template.framework == "tensorflow" and "chief" in roles and self._sizes.get("chief", 1):
            self._head = "chief" if self._nodes != "chief" else None
        elif not template.stored and constants.LAUNCHER in roles:
            self._head = constants.LAUNCHER
        specs = [job["spec"], template.stored.get("spec", {})]
        self._may_grow = any("elastic" in spec.get("runPolicy", {}) for spec in specs)

    def name(self, role: str, index: int) -> str:
        if initializer := self._template.initializer_step(role):
            return initializer
        if role == self._head:
            return f"{constants.NODE}-0"
        if role == self._nodes:
            return f"{constants.NODE}-{index + 1 if self._head else index}"
        return f"{role}-{index}"

    def locate(self, step: str) -> tuple[str, int]:
        """Returns a step's role and index, or raises ValueError if the job can't have such a pod."""
        role, index = self._parse(step)
        # The status has no roles until the controller has planned the job.
        if not self._sizes or index < self._sizes.get(role, 0) or (role == self._nodes and self._may_grow):
            return role, index
        if role in self._sizes and self._template.initializer_step(role):
            return role, index
        known = [
            self.name(name, 0) + (f" to {self.name(name, size - 1)}" if size > 1 else "")
            for name, size in self._sizes.items()
            if size > 0
        ]
        raise ValueError(f"step: TrainJob {self._job_name} has no step {step!r}; choose one of {', '.join(known)}")

    def _parse(self, step: str) -> tuple[str, int]:
        role, _, number = step.rpartition("-")
        if not number.isdecimal():
            return next((name for name in self._sizes if self._template.initializer_step(name) == step), step), 0
        index = int(number)
        if role != constants.NODE:
            return role, index
        if self._head is None:
            return self._nodes, index
        return (self._head, 0) if index == 0 else (self._nodes, index - 1)

    def steps(self, pods: list[Object]) -> list[Step]:
        """Describes the latest pod of each step. The pods come oldest first."""
        latest = {(role_of(pod), index_of(pod)): pod for pod in pods if role_of(pod)}
        steps = []
        for role, index in sorted(latest, key=lambda key: (key[0] != self._head, key[0] != self._nodes, key)):
            pod = latest[role, index]
            device, count = runtimes.devices(runtimes.main_container(pod))
            steps.append(Step(self.name(role, index), pod["status"]["phase"], pod["metadata"]["name"], device, count))
        return steps
