"""Kubeflow's backend interface, served from Trainyard's API."""

import re
from collections.abc import Callable, Iterator, Sequence, Set

from kubeflow.trainer import Event, Initializer, KubernetesBackendConfig, Runtime
from kubeflow.trainer.backends.kubernetes.backend import KubernetesBackend
from kubeflow.trainer.constants import constants

from trainyard import events, jobs, logs, manifest, references, runtimes, waiting
from trainyard.api import Api, Object, resolve
from trainyard.errors import ClusterError, NotFoundError, UnavailableError

Option = Callable[..., None]
Callback = Callable[[jobs.TrainJob], None]

# What the API server says around the faults of an invalid job.
_BOILERPLATE = re.compile(r'^TrainJob\S* "[^"]*" is invalid: |, <nil>: [^\]]*some validation rules[^\]]*')


class Backend(KubernetesBackend):
    """Kubeflow's options accept only a KubernetesBackend.

    That class takes its API group from constants which every client in the process shares. So each of its methods that
    makes a request is replaced here, and the constants are left alone.
    """

    def __init__(self, cfg: KubernetesBackendConfig) -> None:
        super().__init__(resolve(cfg))

    @property
    def _api(self) -> Api:
        return Api(self.core_api.api_client, str(self.namespace))

    def verify_backend(self) -> None:
        """Does nothing: Kubeflow's looks for its own controller, and here the first request tells as much."""

    def list_runtimes(self) -> list[Runtime]:
        visible: dict[str, runtimes.Template] = {}
        for template in runtimes.every(self._api):
            visible.setdefault(template.name, template)
        return [template.describe() for template in visible.values()]

    def get_runtime(self, name: str) -> Runtime:
        return runtimes.find(self._api, name).describe()

    def train(
        self,
        runtime: str | Runtime | None = None,
        initializer: Initializer | None = None,
        trainer: manifest.Trainer | None = None,
        options: Sequence[Option] | None = None,
        extras: manifest.Extras | None = None,
    ) -> str:
        manifest.refuse_unsupported(trainer, initializer)
        from_options: Object = {}
        for option in options or []:
            option(from_options, trainer, self)
        if isinstance(runtime, Runtime):
            template = runtimes.find(self._api, runtime.name, runtime.kind)
        else:
            template = runtimes.find(self._api, runtime or constants.DEFAULT_TRAINING_RUNTIME)
        job = manifest.build(from_options, template, trainer, initializer, extras or manifest.Extras())
        # What a job of MultiKueue's names has to be on the worker clusters.
        if extras and not extras.multikueue and (extras.workspace or extras.roles or extras.mounts or extras.env_from):
            references.check(self._api, self._create(job, dry_run=True)["spec"])
        # The job is the only object, so nothing can be left half made.
        return str(self._create(job)["metadata"]["name"])

    def _create(self, job: Object, dry_run: bool = False) -> Object:
        try:
            return self._api.create("trainjobs", job, dry_run)
        except ClusterError as error:
            raise self._explain_refusal(job["metadata"]["name"], error) from None

    def _explain_refusal(self, name: str, error: ClusterError) -> ClusterError:
        message = f"TrainJob {name} was refused: {_BOILERPLATE.sub('', str(error))}"
        if isinstance(error, UnavailableError):
            message = (
                f"{error}. TrainJob {name} may have been made: look with get_job({name!r}) before you submit again"
            )
        elif isinstance(error, NotFoundError):
            message = f"namespace {self.namespace} doesn't exist; name another in KubernetesBackendConfig"
        elif error.code == 409:
            message = f"TrainJob {name} exists already; choose another Name, or call delete_job({name!r}) first"
        elif "unknown field" in message:
            message += "; spell each key as in a TrainJob's YAML, such as timeLimitSeconds"
        return type(error)(message, error.code)

    # Its items are Kubeflow's TrainJobs too, but the type of a list can't be narrowed.
    def list_jobs(self, runtime: Runtime | None = None) -> list[jobs.TrainJob]:  # type: ignore[override]
        stored = self._api.items("trainjobs")
        templates = {(template.kind, template.name): template for template in runtimes.every(self._api)}
        pods = self._api.pods_by_job()
        described = []
        for job in stored:
            kind, name = runtimes.reference(job)
            if runtime is None or runtime.name == name:
                template = templates.get((kind, name), runtimes.Template(kind, name, {}))
                described.append(jobs.describe(job, template, pods.get(job["metadata"]["uid"], [])))
        return described

    def get_job(self, name: str) -> jobs.TrainJob:
        job = self._api.job(name)
        return jobs.describe(job, runtimes.of_job(self._api, job), self._api.pods(job))

    def get_job_logs(self, name: str, follow: bool = False, step: str = "node-0") -> Iterator[str]:
        log = logs.StepLog(self._api, name, step)
        return log.follow() if follow else log.read()

    def get_job_events(self, name: str) -> list[Event]:
        return events.of_job(self._api, self._api.job(name))

    def wait_for_job_status(
        self,
        name: str,
        status: Set[str] = frozenset({constants.TRAINJOB_COMPLETE}),
        timeout: float | None = 600,
        polling_interval: float = 2,
        callbacks: Sequence[Callback] | None = None,
        show_progress: bool = True,
    ) -> jobs.TrainJob:
        wanted = {status} if isinstance(status, str) else set(status)
        return waiting.wait(self._api, name, wanted, timeout, polling_interval, callbacks or [], show_progress)

    def delete_job(self, name: str) -> None:
        with self._api.naming_missing_job(name):
            self._api.delete("trainjobs", name)
