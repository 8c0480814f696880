"""Waits for a job to reach a status."""

import math
import time
from collections.abc import Callable, Sequence, Set
from contextlib import closing

from kubeflow.trainer.constants import constants

from trainyard import jobs, runtimes
from trainyard.api import Api, Object
from trainyard.display import Display
from trainyard.errors import JobFailedError, UnavailableError

_STATUSES = {
    constants.TRAINJOB_CREATED,
    constants.TRAINJOB_RUNNING,
    constants.TRAINJOB_COMPLETE,
    constants.TRAINJOB_FAILED,
}


def wait(
    api: Api,
    name: str,
    wanted: Set[str],
    timeout: float | None,
    polling_interval: float,
    callbacks: Sequence[Callable[[jobs.TrainJob], None]],
    show_progress: bool,
) -> jobs.TrainJob:
    _check_arguments(wanted, timeout, polling_interval)
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    job: Object | None = None
    outage: UnavailableError | None = None
    with closing(Display(name, show_progress)) as display:
        while True:
            try:
                job = api.job(name) if job is None else api.same_job(job)
                display.show(job)
                is_over = _has_reached(job, wanted) or jobs.has_ended(job)
                # Listing a large job's pods costs far more than reading the job.
                needed = is_over or callbacks
                described = jobs.describe(job, runtimes.of_job(api, job), api.pods(job)) if needed else None
            except UnavailableError as error:
                if outage is None:
                    display.note(f"{error}. Trying again.")
                outage = error
            else:
                outage = None
                if described:
                    for callback in callbacks:
                        callback(described)
                    if is_over:
                        return _outcome(job, described, wanted)
            left = deadline - time.monotonic()
            if left <= 0:
                raise TimeoutError(
                    f"TrainJob {name} is not {' or '.join(sorted(wanted))} after {timeout} s: {outage or _state(job)}. "
                    "The job goes on; wait again, with a longer timeout or with None"
                )
            time.sleep(min(polling_interval, left))


def _check_arguments(wanted: Set[str], timeout: float | None, polling_interval: float) -> None:
    if not wanted or not wanted <= _STATUSES | jobs.PHASES:
        choices = ", ".join([*sorted(_STATUSES), *sorted(jobs.PHASES - _STATUSES)])
        raise ValueError(f"status: can't wait for {sorted(wanted)}; give a set of some of {choices}")
    if timeout is not None and timeout <= 0:
        raise ValueError(f"timeout: {timeout} is not positive; give seconds, or None for no limit")
    if polling_interval <= 0:
        raise ValueError(f"polling_interval: {polling_interval} is not positive; give seconds, such as 2")


def _has_reached(job: Object, wanted: Set[str]) -> bool:
    status = jobs.kubeflow_status(job)
    # A quick job can pass a status between two polls, or before the wait begins.
    passed = {
        constants.TRAINJOB_RUNNING: {constants.TRAINJOB_CREATED},
        constants.TRAINJOB_COMPLETE: {constants.TRAINJOB_CREATED, constants.TRAINJOB_RUNNING},
    }
    return not wanted.isdisjoint({status, jobs.phase_of(job), *passed.get(status, ())})


def _outcome(job: Object, described: jobs.TrainJob, wanted: Set[str]) -> jobs.TrainJob:
    if _has_reached(job, wanted):
        return described
    if described.status == constants.TRAINJOB_FAILED:
        raise JobFailedError(described)
    raise RuntimeError(
        f"TrainJob {described.name} has succeeded, so it will never be {' or '.join(sorted(wanted))}; "
        "add Complete to status"
    )


def _state(job: Object | None) -> str:
    if job is None or not jobs.phase_of(job):
        return "Trainyard's controller has not taken it up, so check that the controller runs"
    message = job["status"].get("message", "").removesuffix(".")
    return f"it is {jobs.phase_of(job)}" + (f" ({message})" if message else "")
