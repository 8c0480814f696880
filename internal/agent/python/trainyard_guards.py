"""Watches a standby's imports for whatever could make its run differ from a cold one."""

# It looks at modules whose types are unknown.
# ruff: noqa: ANN401

from __future__ import annotations

import _weakref
import gc
import os
import sys
import time

import trainyard_recording as recording

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, NoReturn

# Trainyard and the launchers give these new values at a start. Libraries read them from Python, which can be seen, or
# when they join the group. Any other variable has to stay the same, since native code may have read it unseen.
START_PREFIXES = ("TRAININGJOB_", "PET_", "TORCHELASTIC_", "PADDLE_TRAINER", "DMLC_")
START_NAMES = {
    *("RANK", "GROUP_RANK", "ROLE_RANK", "NODE_RANK", "WORLD_SIZE", "GROUP_WORLD_SIZE", "ROLE_WORLD_SIZE"),
    *("MASTER_ADDR", "MASTER_PORT", "PL_TRAINER_NUM_NODES", "TF_CONFIG"),
    *("JAX_COORDINATOR_ADDRESS", "JAX_NUM_PROCESSES", "JAX_PROCESS_ID"),
}
# These are known to differ at the next start.
ALWAYS_NEW = {"TRAININGJOB_REPLICA_RESTARTCOUNT", "TORCHELASTIC_ERROR_FILE"}
# A standby rests for as long as it has worked. A lower priority would stay, since only root may raise one.
WORK_SECONDS = 0.02
# The class of os.environ and os.environb.
ENVIRON: Any = os._Environ


def is_set_per_start(name: str) -> bool:
    return name in START_NAMES or name.startswith(START_PREFIXES)


def fingerprint(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def mapped_files() -> set[str]:
    lines = os.fsdecode(recording.read("/proc/self/maps")).splitlines()
    return {line[line.index("/") :] for line in lines if "/" in line}


def whole_generator_states() -> dict[str, object]:
    states = recording.generator_states()
    if "torch.random" in states:
        states["torch.random"] = sys.modules["torch.random"].get_rng_state().tolist()
    return states


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


class ListedName(str):
    """A variable's name that comes from going through all of them, as tqdm and subprocess do."""


class ListedValue(str):
    """The value for such a name. It counts as read only if it is kept, compared or made a number."""

    on_use: Callable[[], None]
    __hash__ = str.__hash__

    def __int__(self) -> int:
        self.on_use()
        return int(str(self))

    def __eq__(self, other: object) -> bool:
        self.on_use()
        return str.__eq__(self, other)


class Guards:
    """Makes imports. For one that can't be held, it calls refuse with a reason and what the import does."""

    def __init__(self, refuse: Callable[[str, str], NoReturn]) -> None:
        self.refuse, self.pid = refuse, os.getpid()
        self.is_importing, self.rested = False, time.monotonic()
        # What the import under way has read.
        self.variables: set[str] = set()
        self.modules: set[str] = set()
        self.listed: list[tuple[str, Any]] = []
        self.has_listed = False
        # What all imports have read. The variables come with the first import that did.
        self.read_variables: dict[str, str] = {}
        self.top_modules: set[str] = set()
        self.files: dict[str, object] = {}
        self.written_files: set[str] = set()
        # A cold start makes these anew, under other names, so what becomes of them changes nothing.
        self.temporary_folders: tuple[str, ...] = ()

        self.originals: tuple[Any, Any] = ENVIRON.__getitem__, ENVIRON.__iter__
        # A method would not get the mapping as an argument.
        ENVIRON.__getitem__ = lambda environ, name: self.get_variable(environ, name)
        ENVIRON.__iter__ = lambda environ: self.list_variables(environ)
        sys.meta_path.insert(0, self)
        # An audit hook can't be removed. After the imports it returns at once.
        sys.addaudithook(lambda event, args: self.audit(event, args) if self.is_importing else None)

    def remove(self) -> None:
        ENVIRON.__getitem__, ENVIRON.__iter__ = self.originals
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]

    def list_variables(self, environ: Any) -> Iterator[Any]:
        self.has_listed = True
        for name in self.originals[1](environ):
            yield ListedName(name) if self.is_importing and isinstance(name, str) else name

    def get_variable(self, environ: Any, name: Any) -> Any:
        if type(name) is not ListedName:
            if isinstance(name, (str, bytes)):
                self.variables.add(os.fsdecode(name))
            return self.originals[0](environ, name)
        value = ListedValue(self.originals[0](environ, name))
        value.on_use = lambda: self.variables.add(str(name))
        self.listed.append((str(name), _weakref.ref(value)))
        return value

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """As a finder, it finds nothing."""
        self.modules.add(name)
        worked = time.monotonic() - self.rested
        if self.is_importing and worked > WORK_SECONDS:
            time.sleep(min(worked, 10 * WORK_SECONDS))
            self.rested = time.monotonic()

    def audit(self, event: str, args: Any) -> None:
        """Python calls this before it acts, so what is refused here doesn't happen."""
        if os.getpid() != self.pid:
            return
        if event == "open" and isinstance(args[0], (str, bytes)):
            path = os.path.abspath(os.fsdecode(args[0]))
            if args[2] & (os.O_WRONLY | os.O_RDWR) or (path + "/").startswith(self.temporary_folders):
                self.written_files.add(path)
            elif not path.startswith(("/proc/", "/sys/", "/dev/")) and "/__pycache__/" not in path:
                self.files.setdefault(path, fingerprint(path))
        elif event == "tempfile.mkdtemp":
            self.temporary_folders += (os.path.abspath(os.fsdecode(args[0])) + "/",)
        elif event == "exec" and getattr(args[0], "co_name", "") == "<module>":
            path = args[0].co_filename
            is_module = sys._getframe(2).f_code.co_name == "_call_with_frames_removed"
            if is_module and os.path.isfile(path) and not recording.is_library(path) and path not in self.written_files:
                self.refuse("ImportsOwnModule", f"imports {path}, which is no installed package")
        elif event in ("os.putenv", "os.unsetenv"):
            self.variables.add(os.fsdecode(args[0]))
        elif event == "socket.connect" and isinstance(args[1], tuple):
            self.refuse("ImportHasSideEffect", f"connects to {args[1][0]}")

    def check_before(self, entry: dict[str, Any]) -> None:
        if entry["opens_gpu"]:
            self.refuse("ImportUsesGPU", "opens a GPU")
        if entry["patch"]:
            self.refuse("ImportDependsOnScript", f"comes after the script has replaced {entry['patch']}")
        for title, value in recording.settings().items():
            if entry["settings"][title] != value:
                self.refuse("ImportDependsOnScript", f"comes after the script has changed {title}")

    def load(self, entry: dict[str, Any]) -> None:
        """Makes one import of a recording."""
        self.check_before(entry)
        states, handlers, known = whole_generator_states(), recording.count_log_handlers(), set(sys.modules)
        mapped = mapped_files() if entry["variables"] else set()
        self.variables, self.modules, self.listed, self.has_listed = set(), set(), [], False
        self.is_importing, self.rested = True, time.monotonic()
        try:
            __import__(entry["name"])
        except BaseException as error:
            self.refuse("ImportFails", f"fails without the script, with {type(error).__name__}: {error}")
        self.is_importing = False
        if any(value() is not None for _, value in self.listed):
            gc.collect()
        variables = self.variables | {name for name, value in self.listed if value() is not None}

        self.check_variables(entry, variables, mapped)
        if recording.shows_gpu() or any(path.startswith(recording.GPU_DEVICES) for path in mapped_files()):
            self.refuse("ImportUsesGPU", "opens a GPU")
        if has_children():
            self.refuse("ImportHasSideEffect", "leaves a process running")
        for name, state in whole_generator_states().items():
            # TensorFlow draws a number, for one. That changes nothing while the generator has no seed.
            if name in entry["generators"] and states.get(name) != state:
                self.refuse("ImportDependsOnScript", f"seeds {name} or draws from it, after the script has")
        if handlers != recording.count_log_handlers() and handlers != entry["log_handlers"]:
            self.refuse("ImportDependsOnScript", "sets up logging, after the script has")
        for name in sorted(self.modules & entry["replaced_modules"]):
            self.refuse("ImportDependsOnScript", f"looks for {name}, which the script has put in sys.modules")
        if recording.file_of(sys.modules.get(entry["name"])) != entry["file"]:
            self.refuse("ImportDependsOnScript", f"finds {entry['file']} only by the script's sys.path")

        self.read_variables = {**dict.fromkeys(variables, entry["name"]), **self.read_variables}
        self.top_modules.update(name for name in self.modules if "." not in name)
        for name in sys.modules.keys() - known:
            path = recording.attributes_of(sys.modules[name]).get("__file__")
            if isinstance(path, str) and not recording.is_standard(path):
                self.files.setdefault(path, fingerprint(path))

    def check_variables(self, entry: dict[str, Any], variables: set[str], mapped: set[str]) -> None:
        for name in sorted(variables & ALWAYS_NEW):
            self.refuse("ImportReadsVariable", f"reads {name}, which changes with each start")
        for name in sorted(variables & entry["variables"]):
            self.refuse("ImportReadsVariable", f"uses {name}, which the script sets before it. Set that in env instead")
        unseen = sorted(name for name in entry["variables"] if not is_set_per_start(name))
        if not unseen:
            return
        advice = f"which may read {unseen[0]}, and the script sets that before it. Set it in env instead"
        if any(recording.is_library(path) and not recording.is_standard(path) for path in mapped_files() - mapped):
            self.refuse("ImportReadsVariable", "loads native code, " + advice)
        if self.has_listed:
            self.refuse("ImportReadsVariable", "searches all variables, " + advice)

    def find_changed_file(self) -> str:
        changed = (path for path, value in self.files.items() if fingerprint(path) != value)
        return next((path for path in changed if path not in self.written_files), "")
