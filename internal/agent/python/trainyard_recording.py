"""Writes down how a process was started and which libraries it imports, for its standby to do the same.

A recording is a file of marshalled dictionaries. The first describes the process. Each of the others is one import that
no library's import has caused, with what the program had changed by then. This module runs in the program's own
processes, so it imports only what is built in, and never raises.
"""

# It looks at modules whose types are unknown.
# ruff: noqa: ANN401

from __future__ import annotations

import _imp
import _thread
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "standby")
STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
# A program that makes up modules as it goes would otherwise fill the agent's volume.
MAX_IMPORTS = 2000
GPU_DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/dxg", "/dev/accel", "/dev/vfio/", "/dev/neuron")

# By folder, the names that pip has installed there.
installed: dict[str, set[str]] = {}


def read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder or ".")
    except OSError:
        return []


def digest(data: bytes) -> str:
    return _imp.source_hash(0, data).hex()


def is_standard(path: str) -> bool:
    return path.startswith(STANDARD_LIBRARY) and "-packages/" not in path[len(STANDARD_LIBRARY) :]


def is_library(path: str) -> bool:
    """A library comes with Python, or was installed, also by `pip install --target`. The rest is the user's."""
    if is_standard(path) or "/site-packages/" in path or "/dist-packages/" in path:
        return True
    for folder in (entry for entry in sys.path if isinstance(entry, str) and path.startswith(entry + "/")):
        if folder not in installed:
            records = (read(f"{folder}/{name}/RECORD") for name in names_in(folder) if name.endswith(".dist-info"))
            lines = (os.fsdecode(line) for record in records for line in record.splitlines())
            installed[folder] = {line.split(",")[0].split("/")[0] for line in lines}
        if path[len(folder) + 1 :].split("/")[0] in installed[folder]:
            return True
    return False


def attributes_of(module: Any) -> dict[str, Any]:
    """Some modules import others when they are asked for an attribute."""
    try:
        attributes: dict[str, Any] = object.__getattribute__(module, "__dict__")
    except AttributeError:
        return {}
    return attributes


def file_of(module: Any) -> str:
    """A namespace package has only a folder, and a built-in module has neither."""
    attributes = attributes_of(module)
    file = attributes.get("__file__") or next(iter(attributes.get("__path__") or ()), "")
    return file if isinstance(file, str) else ""


def belongs_to_user(module: Any) -> bool:
    file = file_of(module)
    return bool(file) and not is_library(file)


def shows_gpu() -> bool:
    """Every use of a GPU, even counting them, goes through its driver's device files, which then stay open."""
    for number in names_in("/proc/self/fd"):
        try:
            if os.readlink("/proc/self/fd/" + number).startswith(GPU_DEVICES):
                return True
        except OSError:
            pass
    return bool(attributes_of(sys.modules.get("torch.cuda")).get("_initialized"))


def settings() -> dict[str, object]:
    """What a program can set that changes the outcome of a later import, other than variables."""
    default_type = attributes_of(sys.modules.get("torch")).get("get_default_dtype")
    return {
        "the working directory": os.getcwd(),
        "the flags of dlopen": sys.getdlopenflags(),
        "its CPUs": sorted(os.sched_getaffinity(0)),
        "torch's default dtype": str(default_type() if default_type else "torch.float32"),
    }


def generator_states() -> dict[str, object]:
    """Describes the shared random generators that have been loaded. Of torch's it has only the seed.

    The whole state is a tensor, and making one could disturb a torch.compile that is under way.
    """
    states = {}
    for name, reader in (("random", "getstate"), ("numpy.random", "get_state"), ("torch.random", "initial_seed")):
        function = attributes_of(sys.modules.get(name)).get(reader)
        if function and not belongs_to_user(sys.modules[name]):
            state = function()
            states[name] = (state[1].tobytes(), *state[2:]) if name == "numpy.random" else state
    return states


def count_log_handlers() -> int:
    return len(getattr(attributes_of(sys.modules.get("logging")).get("root"), "handlers", ()))


def path_of(pid: int) -> str:
    return os.path.join(FOLDER, f"{pid}.recording")


def encode(entry: dict[str, Any]) -> bytes:
    data = marshal.dumps(entry)
    return len(data).to_bytes(4, "big") + data


def decode(data: bytes) -> list[dict[str, Any]]:
    """Leaves out a last entry that is still being written."""
    entries, start = [], 4
    while start < len(data):
        end = start + int.from_bytes(data[start - 4 : start], "big")
        if end <= len(data):
            entries.append(marshal.loads(data[start:end]))
        start = end + 4
    return entries


def append(path: str, *entries: dict[str, Any]) -> None:
    """The file doesn't stay open, since the program may close it and get its number for another."""
    with open(path, "ab") as file:
        file.write(b"".join(map(encode, entries)))


class Recorder:
    """Stands in front of the function through which Python loads every module."""

    def __init__(self, path: str) -> None:
        self.path, self.count = path, 0
        self.owner = (os.getpid(), _thread.get_ident())
        # The modules that are being imported, the outermost first.
        self.importing: list[str] = []
        self.user_modules = ["__main__"]
        self.digests: dict[str, str] = {}
        # What the program has changed between its imports.
        self.variables: set[str] = set()
        self.replaced_modules: set[str] = set()
        self.folders: set[str] = set()
        self.generators: set[str] = set()
        self.patch = ""

    def remember(self) -> None:
        self.last_env, self.last_path, self.last_modules = dict(os.environb), list(sys.path), set(sys.modules)
        self.last_states = generator_states()
        # Hooks such as sys.excepthook are there to be replaced.
        exempt = {id(sys.modules.get(name)) for name in ("sys", "threading", "warnings", *self.user_modules)}
        self.last_callables = {
            name: {key: value for key, value in list(attributes_of(module).items()) if callable(value)}
            for name, module in list(sys.modules.items())
            if id(module) not in exempt
        }

    def note_changes(self) -> None:
        self.variables.update(os.fsdecode(name) for name, _ in self.last_env.items() ^ dict(os.environb).items())
        self.folders.update(os.path.abspath(entry) for entry in sys.path if entry not in self.last_path)
        self.generators.update(name for name, now in generator_states().items() if self.last_states.get(name) != now)
        added = sys.modules.keys() - self.last_modules
        self.replaced_modules.update(name for name in added if not attributes_of(sys.modules[name]).get("__spec__"))
        self.patch = self.patch or self.find_replacement() or self.find_addition()

    def find_replacement(self) -> str:
        """Finds a library's function or class that has been replaced since the last import."""
        for name, callables in self.last_callables.items():
            now = attributes_of(sys.modules.get(name))
            for key, value in callables.items():
                if now.get(key, value) is not value and not belongs_to_user(sys.modules[name]):
                    return f"{name}.{key}"
        return ""

    def find_addition(self) -> str:
        """Finds a function of the user's that has been put in a library which the user's modules have imported."""
        own = [attributes_of(sys.modules.get(name)) for name in self.user_modules]
        names = {attributes.get("__name__") for attributes in own}
        modules = {value for attributes in own for value in list(attributes.values()) if type(value) is type(os)}
        for module in modules - {sys}:
            for name, value in list(vars(module).items()):
                is_own = type(value) is type(read) and value.__globals__.get("__name__") in names
                if is_own and not belongs_to_user(module):
                    return f"{module.__name__}.{name}"
        return ""

    def before(self, name: str) -> dict[str, Any] | None:
        # The agent waits until the file has been left alone for a while.
        os.utime(self.path)
        if any(outer in sys.modules and outer not in self.user_modules for outer in self.note_user_modules()):
            return None
        self.note_changes()
        # A late import is one that a function makes. Without it, a standby still saves the time of the others.
        frame: Any = sys._getframe(2)
        while frame and (frame.f_code.co_name == "<module>" or "importlib" in frame.f_code.co_filename):
            frame = frame.f_back
        return {
            "name": name,
            "late": frame is not None and frame.f_globals.get("__name__") != "runpy",
            "variables": set(self.variables),
            "replaced_modules": set(self.replaced_modules),
            "folders": set(self.folders),
            "generators": set(self.generators),
            "settings": settings(),
            "log_handlers": count_log_handlers(),
            "patch": self.patch,
            "had_gpu": shows_gpu(),
        }

    def note_user_modules(self) -> list[str]:
        for name in self.importing:
            if name in sys.modules and name not in self.user_modules:
                if not belongs_to_user(sys.modules[name]):
                    break
                self.user_modules.append(name)
        return self.importing

    def after(self, entry: dict[str, Any]) -> None:
        module = sys.modules.get(entry["name"])
        if module is None:
            # What a failed import has changed is put down to the program, since no standby repeats it.
            return
        if belongs_to_user(module):
            self.user_modules.append(entry["name"])
            return
        files = {file_of(sys.modules.get(name)) for name in self.user_modules} - self.digests.keys() - {""}
        digests = {file: digest(read(file)) for file in files}
        self.digests.update(digests)
        entry.update(file=file_of(module), opens_gpu=shows_gpu() and not entry["had_gpu"])
        append(self.path, {**entry, "user_files": {os.path.abspath(file): value for file, value in digests.items()}})
        self.count += 1
        self.remember()

    def attempt(self, step: Any, argument: object) -> Any:
        try:
            return step(argument)
        except Exception:
            # The volume is full, or another thread has changed a dictionary. What has been written still holds.
            self.count = MAX_IMPORTS
            return None

    def start(self) -> None:
        bootstrap: Any = sys.modules["_frozen_importlib"]
        original = bootstrap._find_and_load

        def find_and_load(name: str, *args: object) -> object:
            if name in sys.modules or self.count >= MAX_IMPORTS or (os.getpid(), _thread.get_ident()) != self.owner:
                return original(name, *args)
            entry = self.attempt(self.before, name)
            self.importing.append(name)
            try:
                return original(name, *args)
            finally:
                self.importing.pop()
                if entry and self.count < MAX_IMPORTS:
                    self.attempt(self.after, entry)

        # Python leaves the frames of that file out of tracebacks and warnings.
        find_and_load.__code__ = find_and_load.__code__.replace(co_filename=original.__code__.co_filename)
        bootstrap._find_and_load = find_and_load
        self.remember()
