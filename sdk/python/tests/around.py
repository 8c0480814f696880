"""Plays what is around the client in a test cluster: the administrator, simulated pods' programs, and the network."""

import base64
import contextlib
import json
import os
import socket
import subprocess
import threading
import time
from concurrent.futures import Future
from datetime import datetime, timedelta, timezone
from urllib.parse import urlsplit

import kubernetes

import trainyard
from samples import package_index
from trainyard import options


def kubectl(*words, stdin=None):
    namespace = kubernetes.config.list_kube_config_contexts()[1]["context"]["namespace"]
    command = ["kubectl", "--kubeconfig", os.environ["ADMIN_KUBECONFIG"], "--namespace", namespace, *words]
    done = subprocess.run(command, input=stdin and json.dumps(stdin), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def stored(kind, name):
    return json.loads(kubectl("get", kind, name, "--output=json"))


def eventually(condition, seconds=120):
    """Returns the condition's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)
    return result


def end_pod(name, error=None):
    """Ends a simulated pod as its kubelet and its agent would: with success, or with an exception."""
    now = datetime.now(timezone.utc)
    started, finished = (f"{at:%Y-%m-%dT%H:%M:%SZ}" for at in (now - timedelta(seconds=30), now))
    ended = {"exitCode": 1 if error else 0, "startedAt": started, "finishedAt": finished}
    if error:
        ending = {"failure": {"startTime": started, "time": finished, "rank": 1, "exitCode": 1, "error": error}}
        ended["message"] = f"trainyard-agent/1 {json.dumps(ending)}\nTraceback (most recent call last):\n{error}"
    container = {"name": "node", "image": "any", "ready": False, "restartCount": 0, "state": {"terminated": ended}}
    status = {"phase": "Failed" if error else "Succeeded", "containerStatuses": [container]}
    kubectl("patch", "pod", name, "--subresource=status", "--patch", json.dumps({"status": status}))


class Relay:
    """Passes a client's connections on to the API server, except while it is broken."""

    def __init__(self):
        configuration = kubernetes.client.Configuration()
        kubernetes.config.load_kube_config(client_configuration=configuration)
        self._server = urlsplit(configuration.host)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._connections = []
        self._lock = threading.Lock()
        self._broken = False
        self.turned_away = 0
        # The hook would put the kubeconfig's host back before each request.
        configuration.refresh_api_key_hook = None
        configuration.host = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        self.client = trainyard.TrainerClient(trainyard.KubernetesBackendConfig(client_configuration=configuration))
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        with self._lock:
            self._broken = True
            while self._connections:
                with self._connections.pop() as connection, contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self._broken = False

    def close(self):
        self.cut()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                with self._lock:
                    if self._broken:
                        near.close()
                        self.turned_away += 1
                        continue
                    far = socket.create_connection((self._server.hostname, self._server.port))
                    self._connections += [near, far]
                for ends in (near, far), (far, near):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    @staticmethod
    def _copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


def in_background(call):
    """Starts a call, and returns its future. An executor would keep pytest from ending if the call hung."""
    future = Future()

    def run():
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def mount_package_index(security_context=None):
    """Returns an option that gives the role node an index at /index, which has the package tiny."""
    files = package_index("tiny", "2.0")
    data = {path.partition("/")[2]: base64.b64encode(content).decode() for path, content in files.items()}
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "index-"}, "binaryData": data}
    name = kubectl("create", "--filename=-", "--output=jsonpath={.metadata.name}", stdin=config_map)
    items = [{"key": key, "path": path} for key, path in zip(data, files, strict=True)]
    mounts = [{"name": "index", "mountPath": "/index"}]
    pod = options.PodSpecPatch(
        volumes=[{"name": "index", "configMap": {"name": name, "items": items}}],
        containers=[options.ContainerPatch("node", volume_mounts=mounts, security_context=security_context)],
    )
    job = options.JobTemplatePatch(spec=options.JobSpecPatch(options.PodTemplatePatch(spec=pod)))
    job_set = options.JobSetTemplatePatch(spec=options.JobSetSpecPatch([options.ReplicatedJobPatch("node", job)]))
    return options.RuntimePatch(options.TrainingRuntimeSpecPatch(job_set))
