"""Finds a volume or a Secret that a new job names and that doesn't exist, for which its pods would wait."""

from collections.abc import Iterator

from trainyard.api import Api, Object
from trainyard.errors import ClusterError, NotFoundError

_MOUNT_KINDS = {"claimName": "PersistentVolumeClaim", "configMap": "ConfigMap", "secret": "Secret"}
_ENV_KINDS = {"configMapRef": "ConfigMap", "secretRef": "Secret"}


def check(api: Api, spec: Object) -> None:
    """The API server has to have accepted the spec."""
    for argument, kind, name in _named_in(spec):
        try:
            api.get(f"{kind.lower()}s", name)
        except NotFoundError:
            remedy = f"create it, or choose one of: kubectl get {kind.lower()}s -n {api.namespace}"
            raise NotFoundError(f"{argument}: namespace {api.namespace} has no {kind} {name}; {remedy}", 404) from None
        except ClusterError as error:
            # A user may mount a Secret without the right to read it.
            if error.code != 403:
                raise


def _named_in(spec: Object) -> Iterator[tuple[str, str, str]]:
    if claim := spec.get("workspace", {}).get("claimName"):
        yield "workspace", "PersistentVolumeClaim", claim
    for program in [spec.get("trainer", {}), *spec.get("roles", [])]:
        for mount in program.get("mounts", []):
            yield from (("mounts", kind, mount[key]) for key, kind in _MOUNT_KINDS.items() if key in mount)
        for source in program.get("envFrom", []):
            for key, kind in _ENV_KINDS.items():
                if key in source and not source[key].get("optional"):
                    yield "env_from", kind, source[key]["name"]
