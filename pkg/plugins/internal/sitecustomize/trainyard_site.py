"""What the sitecustomize.py of every framework plugin needs.

Trainyard has Python find that file by setting PYTHONPATH and PYTHONUSERBASE. This module gives the program back what
the image says for those. It uses only the standard library, and has to load in any image's Python 3.7 or later.
"""

# What is patched here belongs to packages whose types are unknown.
# ruff: noqa: ANN401

from __future__ import annotations

import contextlib
import importlib.machinery
import importlib.util
import os
import site
import sys
import sysconfig
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable

FOLDER = str(Path(__file__).parent)
# In a container with no command, an init container has saved the image's variables here.
IMAGE_FOLDER = str(Path(FOLDER).with_name("image"))
# The agent's own sitecustomize.py is here, in a pod that has the agent.
AGENT_FOLDER = "/run/trainyard/python"


def restore_image() -> None:
    """Lets the program import what it could without Trainyard."""
    restore_python_path()
    restore_user_site()


def image_value(variable: str) -> str:
    saved = Path(IMAGE_FOLDER, variable)
    return os.fsdecode(saved.read_bytes()) if saved.exists() else ""


def restore_python_path() -> None:
    """IMAGE_FOLDER, as an entry of PYTHONPATH, stands for the image's entries."""
    if IMAGE_FOLDER not in sys.path:
        return
    value = image_value("PYTHONPATH")
    entries = value.split(os.pathsep) if value else []
    position = sys.path.index(IMAGE_FOLDER)
    sys.path[position : position + 1] = [str(Path(entry).absolute()) for entry in entries]
    replace_in_python_path(IMAGE_FOLDER, entries)


def replace_in_python_path(old: str, new: list[str]) -> None:
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if old in entries:
        kept = [entry for before in entries for entry in (new if before == old else [before])]
        os.environ["PYTHONPATH"] = os.pathsep.join(kept)


def restore_user_site() -> None:
    """Points this process, and pip if that is what it is, at the real user base. Its children still get FOLDER."""
    if os.environ.get("PYTHONUSERBASE") != FOLDER:
        return
    stand_in = site.getusersitepackages()
    site.USER_BASE = image_value("PYTHONUSERBASE") or os.path.expanduser("~/.local")  # noqa: PTH111
    site.USER_SITE = None
    # sysconfig can't load where the environment names the build settings of another Python.
    with contextlib.suppress(ImportError):
        sysconfig.get_config_vars()["userbase"] = site.USER_BASE
    # `python -m site --user-base` reads the variable afresh.
    if sys.argv[1:2] in (["--user-base"], ["--user-site"]):
        os.environ["PYTHONUSERBASE"] = site.USER_BASE

    # The user's packages take the stand-in's place, which is ahead of the system's.
    places = [stand_in, *site.getsitepackages()]
    position = next((sys.path.index(place) for place in places if place in sys.path), len(sys.path))
    later = [entry for entry in sys.path[position:] if entry != stand_in]
    del sys.path[position:]
    site.addusersitepackages(None)
    sys.path += later


def import_hidden_sitecustomize() -> None:
    """Python imports only the first sitecustomize, and the image may have one too."""
    if "trainyard_agent" not in sys.modules and AGENT_FOLDER not in sys.path and Path(AGENT_FOLDER).is_dir():
        # The command has replaced PYTHONPATH.
        sys.path.insert(sys.path.index(FOLDER) + 1, AGENT_FOLDER)
    later = [entry for entry in sys.path[sys.path.index(FOLDER) :] if entry != FOLDER]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
    if spec and spec.loader:
        # torch.compile finds a function's variables by its module's name, which the other file is about to take.
        own = sys.modules[spec.name]
        own.__name__ = "trainyard_sitecustomize"
        sys.modules[own.__name__] = own
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])


def hide_from_children() -> None:
    """The programs that this one starts won't import Trainyard's sitecustomize.py."""
    replace_in_python_path(FOLDER, [])
    if os.environ.get("PYTHONUSERBASE") == FOLDER:
        os.environ["PYTHONUSERBASE"] = site.getuserbase()


def unset_default(variable: str) -> None:
    """Removes a variable if it has the value that Trainyard gave it. Each of those names FOLDER."""
    if FOLDER in os.environ.get(variable, ""):
        del os.environ[variable]


class PatchAfterImport:
    """A finder for sys.meta_path, so that a program which imports none of the patched modules pays for none."""

    def __init__(self, patches: dict[str, Callable[[Any], None]]) -> None:
        self.patches = patches

    def find_spec(self, name: str, path: list[str] | None, target: object = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name in self.patches else None
        if spec is None or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return None
        execute = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            execute(module)
            try:
                self.patches[name](module)
            except AttributeError as error:
                print(f"Trainyard: this version of {name} is left as it is: {error}", file=sys.stderr)

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec
