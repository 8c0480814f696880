"""Makes a job run a CustomTrainer's function."""

import json
import re
from importlib.resources import files

from kubeflow.trainer import CustomTrainer

from trainyard import source
from trainyard.api import GROUP, Object
from trainyard.runtimes import Template

# A volume of its own is writable whatever the user and the image, and lasts as long as the pod.
_FOLDER = "/run/trainyard-function"
_VOLUME = "trainyard-function"
# The name must not hide a module that the function imports.
_SCRIPT = "trainyard_function.py"
# Linux takes 128 KiB in one argument.
_MAX_BYTES = 127 << 10


def command(trainer: CustomTrainer, template: Template, folder: str = _FOLDER) -> list[str]:
    """Returns a command that needs no shell, and has no $ for the kubelet to expand."""
    pip_arguments = _pip_arguments(trainer)
    # Kubeflow writes the script to the working folder, so functions expect to import the modules that are there.
    setup = ["import os, site, sys", "sys.path.insert(0, os.getcwd())"]
    if pip_arguments:
        # The folder is on PYTHONPATH, where Python doesn't read the .pth files that some packages need.
        setup.append(f"site.addsitedir({folder + '/packages'!r})")
    script = source.script(trainer.func, trainer.func_args or {}, setup)
    launcher, ahead = list(template.launcher), []
    if template.framework == "mpi":
        # Each rank prepares its own pod, since only the launcher gets the job's command.
        ahead, launcher = launcher[:1], launcher[1:]
    order = {
        "folder": folder,
        "script": _SCRIPT,
        "text": script,
        "pip": pip_arguments,
        "launcher": launcher,
        "mpi": template.framework == "mpi",
    }
    if re.search(r"\b(from|import) +trainyard\b", script):
        order["stand_in"] = _pod_file("stand_in.py")
    # JSON of this kind is ASCII on one line, and can spell a $ in another way.
    encoded = json.dumps(order).replace("$", r"\u0024")
    if len(encoded) > _MAX_BYTES:
        raise ValueError(
            f"func: with func_args it takes {len(encoded) >> 10} KiB, and a command holds {_MAX_BYTES >> 10} KiB; "
            "put code in the image, and data in an initializer or a mount"
        )
    # With -S, Trainyard's hooks in Python see only the program, and not what starts it.
    return [*ahead, "python" if "python" in launcher else "python3", "-S", "-c", _pod_file("start.py"), encoded]


def volume_patch(template: Template) -> Object:
    """Returns the entry of runtimePatches that gives every training pod the function's folder."""
    roles = []
    for role, container in template.training_containers.items():
        pod = {
            "volumes": [{"name": _VOLUME, "emptyDir": {}}],
            "containers": [{"name": container["name"], "volumeMounts": [{"name": _VOLUME, "mountPath": _FOLDER}]}],
        }
        roles.append({"name": role, "template": {"spec": {"template": {"spec": pod}}}})
    return {"manager": f"{GROUP}/python", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": roles}}}}


def _pip_arguments(trainer: CustomTrainer) -> list[str]:
    packages, indexes = trainer.packages_to_install or [], trainer.pip_index_urls or []
    for field, words in ("packages_to_install", packages), ("pip_index_urls", indexes):
        if isinstance(words, str) or not all(isinstance(word, str) for word in words):
            raise ValueError(f"{field}: {words!r} is not a list of strings; put each one in a list")
    if not packages:
        return []
    return [*(f"--{'extra-' if i else ''}index-url={url}" for i, url in enumerate(indexes)), *packages]


def _pod_file(name: str) -> str:
    return (files("trainyard.pod") / name).read_text(encoding="utf-8")
