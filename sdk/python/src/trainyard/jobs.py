"""A job as the client shows it: Kubeflow's fields, and what Trainyard knows besides."""

from dataclasses import dataclass, field
from datetime import datetime

from kubeflow.trainer.constants import constants
from kubeflow.trainer.types import types

from trainyard.api import Object
from trainyard.runtimes import Template
from trainyard.steps import StepNames

MULTIKUEUE = "kueue.x-k8s.io/multikueue"
SUCCEEDED = "Succeeded"
FAILED_PHASES = frozenset({"Failed", "Timeout", "Preempted", "NodeFail"})
_RUNNING_PHASES = frozenset({"Running", "Scaling", "Restarting", "Terminating"})
PHASES = frozenset({"Pending", "Creating", "Queued", "Suspended", SUCCEEDED}) | _RUNNING_PHASES | FAILED_PHASES


@dataclass(frozen=True)
class Failure:
    """One entry of status.failures: why a pod ended badly, and what was done about it."""

    time: datetime
    cause: str
    """Process, Node or Disruption."""
    error: str
    """What went wrong in one line, such as the exception. It is empty for a pod without the agent."""
    message: str
    """The traceback, the end of the output, or what Kubernetes said of the pod."""
    reason: str
    action: str
    role: str
    index: int
    pod: str
    node: str
    rank: int | None
    exit_code: int | None


@dataclass(frozen=True)
class Progress:
    """What the program has last reported of itself."""

    percent: int | None
    remaining_seconds: int | None
    metrics: dict[str, str]
    updated: datetime


@dataclass
class TrainJob(types.TrainJob):
    """A job at one moment. `status` is Created, Running, Complete or Failed, as in Kubeflow, and `phase` says more."""

    phase: str = ""
    """One of Trainyard's phases, such as Queued or Restarting. It is empty until the controller has seen the job."""
    reason: str = ""
    message: str = ""
    """What the job waits for, or why it ended."""
    restarts: int = 0
    failures: list[Failure] = field(default_factory=list)
    """The latest five, oldest first."""
    progress: Progress | None = None
    worker_cluster: str = ""
    """Where MultiKueue has last sent the job. Its pods are there, so it has no steps here."""

    @property
    def final_failure(self) -> Failure | None:
        """The failure that has ended the job. A job that ran out of time, or was stopped, has none."""
        return next((failure for failure in reversed(self.failures) if failure.action == "EndJob"), None)


def parse_time(text: str) -> datetime:
    # Python 3.10 doesn't read the Z.
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


def phase_of(job: Object) -> str:
    return str(job.get("status", {}).get("phase", ""))


def worker_cluster_of(job: Object) -> str:
    return str(job["metadata"].get("annotations", {}).get("trainyard.dev/worker-cluster", ""))


def has_ended(job: Object) -> bool:
    return phase_of(job) == SUCCEEDED or phase_of(job) in FAILED_PHASES


def kubeflow_status(job: Object) -> str:
    phase = phase_of(job)
    if phase == SUCCEEDED:
        return constants.TRAINJOB_COMPLETE
    if phase in FAILED_PHASES:
        return constants.TRAINJOB_FAILED
    # A job can restart or end before it has ever run.
    if phase in _RUNNING_PHASES and "startRunningTime" in job["status"]:
        return constants.TRAINJOB_RUNNING
    return constants.TRAINJOB_CREATED


def failures_of(job: Object) -> list[Failure]:
    return [
        Failure(
            time=parse_time(failure["time"]),
            cause=failure["cause"],
            error=failure.get("error", ""),
            message=failure.get("message", ""),
            reason=failure.get("reason", ""),
            action=failure.get("action", ""),
            role=failure["role"],
            index=failure["index"],
            pod=failure.get("pod", ""),
            node=failure.get("node", ""),
            rank=failure.get("rank"),
            exit_code=failure.get("exitCode"),
        )
        for failure in job.get("status", {}).get("failures", [])
    ]


def progress_of(job: Object) -> Progress | None:
    reported = job.get("status", {}).get("trainerStatus")
    if reported is None:
        return None
    return Progress(
        percent=reported.get("progressPercentage"),
        remaining_seconds=reported.get("estimatedRemainingSeconds"),
        metrics={metric["name"]: metric["value"] for metric in reported.get("metrics", [])},
        updated=parse_time(reported["lastUpdatedTime"]),
    )


def describe(job: Object, template: Template, pods: list[Object]) -> TrainJob:
    status, runtime = job.get("status", {}), template.describe()
    asked_nodes = job["spec"].get("trainer", {}).get("numNodes")
    return TrainJob(
        name=job["metadata"]["name"],
        runtime=runtime,
        steps=StepNames(job, template).steps(pods),
        num_nodes=status.get("desiredNodes") or asked_nodes or runtime.trainer.num_nodes,
        creation_timestamp=parse_time(job["metadata"]["creationTimestamp"]),
        status=kubeflow_status(job),
        phase=phase_of(job),
        reason=status.get("reason", ""),
        message=status.get("message", ""),
        restarts=status.get("restarts", 0),
        failures=failures_of(job),
        progress=progress_of(job),
        worker_cluster=worker_cluster_of(job),
    )
