"""What the client raises. Each is a RuntimeError, which is what scripts for Kubeflow's SDK catch."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trainyard.jobs import TrainJob


class ClusterError(RuntimeError):
    """A request to the cluster has failed. `code` is the HTTP status, if there was an answer."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class NotFoundError(ClusterError):
    """The job or the runtime doesn't exist, or has been deleted."""


class UnavailableError(ClusterError):
    """The cluster can't be reached, or can't answer now. The same request may work later."""


class JobFailedError(RuntimeError):
    """The job has ended as Failed, Timeout, Preempted or NodeFail. `job` has its phase and its failures."""

    def __init__(self, job: TrainJob) -> None:
        super().__init__(job)
        self.job = job

    @property
    def error(self) -> str:
        """What ended the job in one line, such as the program's exception."""
        failure = self.job.final_failure
        return failure.error if failure and failure.error else self.job.message

    def __str__(self) -> str:
        job, failure = self.job, self.job.final_failure
        # The job's message starts with the error too.
        circumstances = job.message.removeprefix(self.error.removesuffix(".")).lstrip(". ")
        lines = [self.error, f"TrainJob {job.name} ended as {job.phase}. {circumstances}".rstrip()]
        if failure and failure.message:
            lines += ["", failure.message.rstrip()]
        elif job.failures and job.failures[-1].error:
            lines.append(f"Its last failure was: {job.failures[-1].error}")
        return "\n".join(lines)
