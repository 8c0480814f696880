"""Requests to the Kubernetes API, as plain JSON, so that a field which this package doesn't know does no harm."""

import json
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast
from urllib.parse import quote

import urllib3
from kubeflow.common.utils import is_running_in_k8s
from kubeflow.trainer import KubernetesBackendConfig
from kubernetes import client, config

from trainyard.errors import ClusterError, NotFoundError, UnavailableError

Object = dict[str, Any]

GROUP = "trainyard.dev"
API_VERSION = f"{GROUP}/v1alpha1"
_JOB_UID_LABEL = f"{GROUP}/trainjob-uid"
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_CONNECT_SECONDS = 10
_READ_SECONDS = 30


def resolve(given: KubernetesBackendConfig) -> KubernetesBackendConfig:
    """Fills in the connection and the namespace. It leaves the defaults of Kubernetes' client as they are."""
    connection, namespace = given.client_configuration, given.namespace
    in_cluster = is_running_in_k8s() and not given.config_file and not given.context
    if connection is None:
        connection = client.Configuration()
        # One retry is for a pooled connection that the server has closed. A POST that was sent is never repeated.
        connection.retries = urllib3.Retry(total=1)
        try:
            if in_cluster:
                config.load_incluster_config(connection)
            else:
                config.load_kube_config(given.config_file, given.context, connection)
        except Exception as error:
            # A damaged file raises whatever its parser does.
            raise ClusterError(
                f"can't tell which cluster to use: {' '.join(str(error).split()).rstrip('.')}; "
                "set KUBECONFIG, or config_file and context in KubernetesBackendConfig"
            ) from None
    if not namespace:
        namespace = _OWN_NAMESPACE.read_text().strip() if in_cluster else _namespace_of_context(given)
    return KubernetesBackendConfig(namespace=namespace, client_configuration=connection)


def _namespace_of_context(given: KubernetesBackendConfig) -> str:
    try:
        contexts, current = config.list_kube_config_contexts(given.config_file)
    except config.ConfigException:
        # A client_configuration needs no kubeconfig.
        return "default"
    chosen = next((context for context in contexts if context["name"] == given.context), current)
    return str(chosen["context"].get("namespace", "default"))


class Api:
    """One namespace of a cluster. Every method raises a ClusterError of one line if its request fails."""

    def __init__(self, api_client: client.ApiClient, namespace: str) -> None:
        self._client = api_client
        self.namespace = namespace

    def get(self, plural: str, name: str) -> Object:
        return self._call("GET", self._object(plural, name))

    def items(self, plural: str, **query: str) -> list[Object]:
        return cast("list[Object]", self._call("GET", self._collection(plural), query)["items"])

    def create(self, plural: str, body: Object, dry_run: bool = False) -> Object:
        # Without Strict, the API server would drop a misspelt field and run the job without it.
        query = {"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry_run else {})
        return self._call("POST", self._collection(plural), query, body)

    def delete(self, plural: str, name: str) -> None:
        self._call("DELETE", self._object(plural, name))

    def job(self, name: str) -> Object:
        with self.naming_missing_job(name):
            return self.get("trainjobs", name)

    def same_job(self, job: Object) -> Object:
        """Reads a job again. A later job of its name doesn't count."""
        name = job["metadata"]["name"]
        try:
            latest = self.get("trainjobs", name)
        except NotFoundError:
            latest = None
        if latest is None or latest["metadata"]["uid"] != job["metadata"]["uid"]:
            raise NotFoundError(f"TrainJob {name} has been deleted; submit it again with train()", 404)
        return latest

    def pods(self, job: Object, selector: str = "") -> list[Object]:
        """Lists a job's pods, the oldest first."""
        selectors = filter(None, [f"{_JOB_UID_LABEL}={job['metadata']['uid']}", selector])
        pods = self.items("pods", labelSelector=",".join(selectors))
        return sorted(pods, key=lambda pod: (pod["metadata"]["creationTimestamp"], pod["metadata"]["name"]))

    def pods_by_job(self) -> dict[str, list[Object]]:
        """Lists the pods of all jobs by the job's UID, the oldest first."""
        pods: dict[str, list[Object]] = {}
        listed = self.items("pods", labelSelector=_JOB_UID_LABEL)
        for pod in sorted(listed, key=lambda pod: pod["metadata"]["creationTimestamp"]):
            pods.setdefault(pod["metadata"]["labels"][_JOB_UID_LABEL], []).append(pod)
        return pods

    def log(self, pod: str, query: Mapping[str, str], quiet_seconds: float) -> Iterator[str]:
        """Yields the lines of a pod's log. It gives up, with an UnavailableError, after a silence of that length."""
        with self._explaining_errors():
            response = self._send("GET", self._object("pods", pod) + "/log", query, None, quiet_seconds)
            try:
                for line in response:
                    yield line.decode(errors="replace").removesuffix("\n")
            finally:
                response.close()

    @contextmanager
    def naming_missing_job(self, name: str) -> Iterator[None]:
        try:
            yield
        except NotFoundError:
            message = f"namespace {self.namespace} has no TrainJob {name}; list_jobs() shows those that it has"
            raise NotFoundError(message, 404) from None

    def _call(
        self, method: str, path: str, query: Mapping[str, str] | None = None, body: Object | None = None
    ) -> Object:
        with self._explaining_errors():
            response = self._send(method, path, query or {}, body, _READ_SECONDS)
            answer: Object = json.loads(response.data)
        for header in response.headers.getlist("Warning"):
            # The header has the form: 299 - "text"
            warnings.warn(re.sub(r"\\(.)", r"\1", header.partition('"')[2].removesuffix('"')), stacklevel=2)
        return answer

    def _collection(self, plural: str) -> str:
        group = f"/apis/{API_VERSION}" if plural.endswith(("trainjobs", "trainingruntimes")) else "/api/v1"
        if plural == "clustertrainingruntimes":
            return f"{group}/{plural}"
        return f"{group}/namespaces/{quote(self.namespace, safe='')}/{plural}"

    def _object(self, plural: str, name: str) -> str:
        # With an empty name, a deletion would be of every object of the kind.
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
            raise ValueError(f"name: {name!r} is not the name of a Kubernetes object; give a string such as 'my-job'")
        return f"{self._collection(plural)}/{name}"

    def _send(
        self, method: str, path: str, query: Mapping[str, str], body: Object | None, read_seconds: float
    ) -> urllib3.HTTPResponse:
        response: urllib3.HTTPResponse = self._client.call_api(
            path,
            method,
            query_params=list(query.items()),
            body=body,
            auth_settings=["BearerToken"],
            _return_http_data_only=True,
            _preload_content=False,
            _request_timeout=(_CONNECT_SECONDS, read_seconds),
        )
        return response

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except client.ApiException as error:
            raise self._refusal(error.status, error.body or error.reason) from None
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise self._no_connection(error) from None
        except json.JSONDecodeError:
            raise self._no_connection("the answer is not from Kubernetes") from None

    def _no_connection(self, error: BaseException | str) -> UnavailableError:
        # The innermost error is the system's own, such as "Connection refused".
        while isinstance(error, BaseException) and (inner := error.__cause__ or error.__context__):
            error = inner
        return UnavailableError(
            f"no connection to the cluster at {self._client.configuration.host} ({' '.join(str(error).split())}); "
            "check the network and the kubeconfig's context"
        )

    def _refusal(self, code: int, body: bytes | str) -> ClusterError:
        text = body.decode(errors="replace") if isinstance(body, bytes) else body
        try:
            status = json.loads(text)
            message = str(status["message"])
        except (ValueError, KeyError, TypeError):
            status, message = {}, text[:200]
        message = " ".join(message.split())
        # Kubernetes' client reports a TLS error with the code 0.
        if code == 0:
            return self._no_connection(message)
        if code == 429 or code >= 500:
            return UnavailableError(f"the cluster can't answer now ({message}); try again", code)
        if code == 401:
            return ClusterError("the cluster doesn't accept your credentials; log in again", code)
        if code == 403 and " cannot " in message:
            return ClusterError(f"{message}; ask for the role edit in namespace {self.namespace}", code)
        if code == 404 and (status.get("details") or {}).get("name"):
            return NotFoundError(message, code)
        if code == 404:
            return ClusterError(f"the cluster doesn't serve {API_VERSION}; install Trainyard, or switch context", code)
        return ClusterError(message, code)
