"""The client that scripts use."""

from collections.abc import Iterator, Sequence, Set

from kubeflow import trainer as kubeflow
from kubeflow.trainer.constants import constants

from trainyard.backend import Backend, Callback, Option
from trainyard.jobs import TrainJob
from trainyard.manifest import Extras, Fields, Trainer


class TrainerClient(kubeflow.TrainerClient):
    """Kubeflow's TrainerClient, for a cluster that runs Trainyard. It needs Kubernetes' role edit in its namespace."""

    backend: Backend

    def __init__(self, backend_config: kubeflow.KubernetesBackendConfig | None = None) -> None:
        """Connects as kubectl does, or with the pod's ServiceAccount inside a cluster."""
        if not isinstance(backend_config, kubeflow.KubernetesBackendConfig | None):
            raise ValueError(
                f"backend_config: {type(backend_config).__name__} is not supported, since Trainyard runs only on "
                "Kubernetes; give a KubernetesBackendConfig, or run locally with kubeflow.trainer.TrainerClient"
            )
        self.backend = Backend(backend_config or kubeflow.KubernetesBackendConfig())

    def train(
        self,
        runtime: str | kubeflow.Runtime | None = None,
        initializer: kubeflow.Initializer | None = None,
        trainer: Trainer | None = None,
        options: Sequence[Option] | None = None,
        *,
        run_policy: Fields | None = None,
        workspace: Fields | None = None,
        roles: Sequence[Fields] | None = None,
        mounts: Sequence[Fields] | None = None,
        env_from: Sequence[Fields] | None = None,
        multikueue: bool = False,
    ) -> str:
        """Submits a job, and returns its name. Write run_policy and the next four as in a TrainJob's YAML.

        Args:
            runtime: What to build on. The default is torch-distributed.
            initializer: A dataset and a model to download first.
            trainer: A function or an image, and the nodes that it runs on.
            options: Kubeflow's options, such as Name and Labels.
            run_policy: spec.runPolicy, such as {"restart": {"limit": 2}}.
            workspace: spec.workspace, such as {"size": "100Gi"}.
            roles: spec.roles, such as [{"name": "ps", "replicas": 2}].
            mounts: spec.trainer.mounts, such as [{"path": "/data", "claimName": "imagenet"}].
            env_from: spec.trainer.envFrom, such as [{"secretRef": {"name": "wandb"}}].
            multikueue: Have MultiKueue run the job on a worker cluster. Its queue must be one that MultiKueue serves.

        Raises:
            ValueError: An argument is wrong, or asks for what Trainyard doesn't have.
            ClusterError: The cluster has refused the job, or can't be reached.
        """
        extras = Extras(run_policy, workspace, roles, mounts, env_from, multikueue)
        return self.backend.train(runtime, initializer, trainer, options, extras)

    def get_job(self, name: str) -> TrainJob:
        """Returns a job with its phase, failures and progress."""
        return self.backend.get_job(name)

    # Its items are Kubeflow's TrainJobs too, but the type of a list can't be narrowed.
    def list_jobs(self, runtime: kubeflow.Runtime | None = None) -> list[TrainJob]:  # type: ignore[override]
        """Returns the namespace's jobs, or those of one runtime."""
        return self.backend.list_jobs(runtime)

    def get_job_logs(self, name: str, step: str = "node-0", follow: bool | None = False) -> Iterator[str]:
        """Yields the lines of one step's log.

        With follow it waits for the pod, and goes on through restarts and broken connections until the job has ended.
        """
        return self.backend.get_job_logs(name, bool(follow), step)

    def wait_for_job_status(
        self,
        name: str,
        status: Set[str] = frozenset({constants.TRAINJOB_COMPLETE}),
        timeout: float | None = 600,
        polling_interval: float = 2,
        callbacks: Sequence[Callback] | None = None,
        *,
        show_progress: bool = True,
    ) -> TrainJob:
        """Waits until a job has one of the statuses, and returns it. A job that has succeeded counts as Running too.

        Args:
            name: The job's name.
            status: Some of Created, Running, Complete and Failed, or of Trainyard's phases.
            timeout: Seconds to wait, or None for no limit. The job goes on either way.
            polling_interval: Seconds between two looks at the job.
            callbacks: Each is called with the job after every look.
            show_progress: Whether to show the phase and a progress bar on standard error.

        Raises:
            JobFailedError: The job has failed, and status doesn't ask for that.
            NotFoundError: There is no such job, or it has been deleted.
            TimeoutError: The time is up.
        """
        return self.backend.wait_for_job_status(name, status, timeout, polling_interval, callbacks, show_progress)
