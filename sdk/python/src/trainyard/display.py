"""Shows a job's phase and progress on standard error while the client waits for it."""

import sys

from tqdm import tqdm

from trainyard import jobs
from trainyard.api import Object


class Display:
    """A bar in a terminal or a notebook. A file or a CI log gets a line for each phase, and for each tenth done."""

    def __init__(self, name: str, enabled: bool) -> None:
        self._name = name
        self._enabled = enabled
        self._redraws = sys.stderr.isatty() or "ipykernel" in sys.modules
        # A bar of text needs no widgets, and so works in every kind of notebook. tqdm's own estimate of the time left
        # is left out: the program's is better, since the wait may have begun at any point of the run.
        self._bar = tqdm(
            desc=name,
            total=100,
            bar_format="{desc} {percentage:3.0f}%|{bar:20}| {elapsed}{postfix}",
            dynamic_ncols=True,
            file=sys.stderr,
            disable=not (enabled and self._redraws),
        )
        self._last_state: object = None
        self._failures: list[jobs.Failure] | None = None

    def show(self, job: Object) -> None:
        self._report_failures(jobs.failures_of(job))
        status, progress = job.get("status", {}), jobs.progress_of(job)
        phase = jobs.phase_of(job) or jobs.kubeflow_status(job)
        percent = 100 if phase == jobs.SUCCEEDED else progress and progress.percent
        details = ", ".join(_details(phase, status))
        if self._redraws:
            self._bar.n = percent or 0
            self._bar.set_description_str(f"{self._name}: {phase}", refresh=False)
            self._bar.set_postfix_str(details)
            return
        # A running job's reason comes with no message here, so it would only repeat the line.
        state = (phase, phase != "Running" and status.get("reason"), (percent or 0) // 10)
        if state != self._last_state:
            self._last_state = state
            self.note(", ".join(filter(None, [phase, "" if percent is None else f"{percent}%", details])))

    def note(self, text: str) -> None:
        """Prints a line that stays, above the bar."""
        if self._enabled:
            tqdm.write(f"{self._name}: {text}", file=sys.stderr)

    def close(self) -> None:
        self._bar.close()

    def _report_failures(self, failures: list[jobs.Failure]) -> None:
        """Tells of the failures that the job has survived since the wait began."""
        told = failures if self._failures is None else self._failures
        for failure in failures:
            is_new = not any((failure.time, failure.pod) == (earlier.time, earlier.pod) for earlier in told)
            if is_new and failure.action not in ("", "EndJob"):
                self.note(f"pod {failure.role}[{failure.index}] failed: {failure.error or failure.reason}")
        self._failures = [failure for failure in failures if failure.action]


def _details(phase: str, status: Object) -> list[str]:
    summary, details = status.get("progressSummary", {}), []
    if "eta" in summary:
        details.append(f"{summary['eta']} left")
    if "loss" in summary:
        details.append(f"loss {summary['loss']}")
    if status.get("restarts"):
        details.append(f"restarts {status['restarts']}")
    # The message of a failed job is in the exception.
    if phase not in {"Running", jobs.SUCCEEDED, *jobs.FAILED_PHASES} and status.get("message"):
        details.append(status["message"].splitlines()[0])
    return details
