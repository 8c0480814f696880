"""Reads the log of one step, through restarts and broken connections."""

import logging
import re
import time
from collections import Counter
from collections.abc import Iterator

from trainyard import jobs, runtimes, steps
from trainyard.api import Api, Object
from trainyard.errors import ClusterError, UnavailableError

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1
# The log of a pod on a dead node never ends, so after this long a silence the reader looks for a new pod.
_QUIET_SECONDS = 20
# A job that has ended gets no new pod, so there is nothing to wait for if its kubelet doesn't answer.
_TRIES_AFTER_THE_END = 5
_STAMPED = re.compile(r"(?P<second>\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)\S* (?P<text>.*)", re.DOTALL)


class Position:
    """How far a log has been read. The kubelet resumes only at a whole second, so that second's lines come again."""

    def __init__(self) -> None:
        self._second = ""
        self._lines_of_second: Counter[str] = Counter()
        self._since = ""

    def query(self) -> dict[str, str]:
        """Returns the parameters of a request for the rest of the log."""
        return {"timestamps": "true"} | ({"sinceTime": self._since} if self._since else {})

    def new_lines(self, stamped_lines: Iterator[str]) -> Iterator[str]:
        """Yields the lines of that request's answer that no earlier one had."""
        repeats = self._lines_of_second.copy()
        for line in stamped_lines:
            # A line with no time is the kubelet's remark that the container is gone.
            if not (match := _STAMPED.fullmatch(line)):
                continue
            if repeats[line] > 0:
                repeats[line] -= 1
                continue
            if match["second"] > self._second:
                self._second, self._lines_of_second = match["second"], Counter()
                # What follows the fraction is the node's time zone.
                self._since = re.sub(r"\.\d+", "", line.partition(" ")[0])
            self._lines_of_second[line] += 1
            yield match["text"]


class StepLog:
    """The logs of the pods that are one step of a job, one after the other."""

    def __init__(self, api: Api, name: str, step: str) -> None:
        self._api = api
        self._step = step
        self._job = api.job(name)
        self._template = runtimes.of_job(api, self._job)
        self._role, self._index = steps.StepNames(self._job, self._template).locate(step)
        self._positions: dict[str, Position] = {}
        self._read_to_the_end: set[str] = set()
        self._is_elsewhere = self._job["spec"].get("managedBy") == jobs.MULTIKUEUE
        if self._is_elsewhere:
            logger.warning(
                "MultiKueue runs %s on a worker cluster (%s). Read its log with a client for that cluster",
                name,
                jobs.worker_cluster_of(self._job) or "none yet",
            )

    def read(self) -> Iterator[str]:
        """Yields what the step's pods have printed so far."""
        for pod in self._started_pods():
            yield from self._read_pod(pod, follow=False)
        yield from self._what_is_left()

    def follow(self) -> Iterator[str]:
        """Yields lines as they are printed, until the job has ended or an initializer has succeeded."""
        tries_after_the_end, warned = 0, False
        while True:
            try:
                # The job comes first: if it has ended, the pods that are listed next are its last.
                self._job = self._api.same_job(self._job)
                pods = self._started_pods()
                for pod in pods:
                    yield from self._follow_pod(pod, is_replaced=pod is not pods[-1])
                if jobs.has_ended(self._job) or self._is_finished_initializer(pods):
                    yield from self._what_is_left()
                    return
                warned = False
            except UnavailableError as error:
                # Only an answer tells that the fault is the kubelet's, and not the connection's.
                if jobs.has_ended(self._job) and error.code is not None:
                    tries_after_the_end += 1
                if tries_after_the_end == _TRIES_AFTER_THE_END:
                    raise
                if not warned:
                    logger.warning("The log of %s is interrupted, and will go on: %s", self._step, error)
                warned = True
            time.sleep(_POLL_SECONDS)

    def _follow_pod(self, pod: Object, is_replaced: bool) -> Iterator[str]:
        uid = pod["metadata"]["uid"]
        if uid in self._read_to_the_end:
            return
        is_over = is_replaced or jobs.has_ended(self._job) or pod["status"]["phase"] in ("Succeeded", "Failed")
        try:
            yield from self._read_pod(pod, follow=not is_over)
        except UnavailableError as error:
            # A live pod's stream breaks whenever it is quiet, and a replaced pod may be on a dead node.
            only_broke_off = error.code is None and not is_over
            if not (only_broke_off or is_replaced):
                raise
        if is_over:
            self._read_to_the_end.add(uid)

    def _read_pod(self, pod: Object, follow: bool) -> Iterator[str]:
        position = self._positions.setdefault(pod["metadata"]["uid"], Position())
        query = position.query() | {"container": runtimes.main_container(pod)["name"], "follow": str(follow).lower()}
        try:
            yield from position.new_lines(self._api.log(pod["metadata"]["name"], query, _QUIET_SECONDS))
        except ClusterError as error:
            # The pod (404) or its container (400) has gone since it was listed.
            if error.code not in (400, 404):
                raise

    def _started_pods(self) -> list[Object]:
        if not self._positions:
            # The step can be checked only once the job is planned. After a pod was read, a resize may remove it.
            self._role, self._index = steps.StepNames(self._job, self._template).locate(self._step)
        pods = self._api.pods(self._job, f"{steps.ROLE_LABEL}={self._role}")
        return [pod for pod in pods if steps.index_of(pod) == self._index and _has_started(pod)]

    def _is_finished_initializer(self, pods: list[Object]) -> bool:
        if not self._template.initializer_step(self._role):
            return False
        finished = [entry["name"] for entry in self._job.get("status", {}).get("finishedInitializers", [])]
        return pods[-1]["status"]["phase"] == "Succeeded" if pods else self._role in finished

    def _what_is_left(self) -> Iterator[str]:
        """Yields the traceback in the job's status, if the step has failed and there was no pod to read."""
        if self._positions:
            return
        own = [each for each in jobs.failures_of(self._job) if (each.role, each.index) == (self._role, self._index)]
        if (own or jobs.has_ended(self._job)) and not self._is_elsewhere:
            command = f"trainyard logs -n {self._api.namespace} {self._job['metadata']['name']}"
            flag = " --previous" if own else ""
            logger.warning("%s has no pod to read. For what was kept of its log: %s%s", self._step, command, flag)
        if own:
            yield from own[-1].message.splitlines()


def _has_started(pod: Object) -> bool:
    name = runtimes.main_container(pod)["name"]
    return any(
        status["name"] == name and ("waiting" not in status["state"] or status.get("restartCount", 0) > 0)
        for status in pod["status"].get("containerStatuses", [])
    )
