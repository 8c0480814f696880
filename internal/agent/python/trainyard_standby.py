"""Makes this process a standby: it repeats the imports of a recording, and waits for a process to hand over to it.

A standby has the command line of the recorded process, and all of this happens while Python imports sitecustomize. To
take over it only has to return, and Python runs the script as it always does. Until then, it must never return.
"""

# The recordings' types are unknown.
# ruff: noqa: ANN401

from __future__ import annotations

import _signal
import _socket
import marshal
import os
import sys

import trainyard_guards as guards
import trainyard_handover as handover
import trainyard_recording as recording

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

# How often a standby looks for imports that the recorded process has made since.
POLL_SECONDS = 1


def tell(state: str, reason: str = "", message: str = "") -> None:
    """Waits for the agent, so that it hears the states in order."""
    connection = handover.call_agent(state, reason, message[:1000])
    connection.recv(16)
    connection.close()


def give_up(reason: str, message: str) -> NoReturn:
    try:
        tell("failed", reason, message)
    finally:
        os._exit(1)


def execute(process: dict[str, Any], path: str, limit: int) -> NoReturn:
    """Becomes a new Python with the recorded command line, which will make so many of the imports."""
    # Python sets its streams up by their kind, and those of the next start will be pipes.
    for number, end in enumerate((0, 1, 1)):
        os.dup2(os.pipe()[end], number)
    os.execve(
        process["executable"], process["command"], {**process["first_env"], handover.STANDBY_ENV: f"{limit}:{path}"}
    )


def imitate(process: dict[str, Any]) -> None:
    """Takes on what the recorded process has inherited. What can't be had shows when the two are compared."""
    import resource

    inherited = process["inherited"]
    os.chdir(inherited["working directory"])
    if inherited["umask"]:
        os.umask(int(inherited["umask"], 8))
    for number in handover.inherited_files().keys() - process["files"].keys() - {0, 1, 2}:
        os.close(number)
    for number in process["ignored"]:
        _signal.signal(number, _signal.SIG_IGN)
    try:
        # The file has a line for each resource, in the order of their numbers, and columns of a fixed width.
        for number, line in enumerate(inherited["limits"].splitlines()[1:]):
            soft, hard = (-1 if value == "unlimited" else int(value) for value in line[26:].split()[:2])
            resource.setrlimit(number, (soft, hard))
        os.sched_setaffinity(0, process["cpus"])
        os.setpriority(os.PRIO_PROCESS, 0, process["nice"])
    except (OSError, ValueError):
        pass


def launch(path: str) -> NoReturn:
    """The agent has started this Python with an empty program. A Python that missed the hook would run the real one."""
    process = recording.decode(recording.read(path))[0]
    imitate(process)
    execute(process, path, recording.MAX_IMPORTS)


class Standby:
    def __init__(self, path: str, limit: int) -> None:
        self.path, self.limit, self.agent = path, limit, os.getppid()
        self.size = 0
        self.process, *self.entries = recording.decode(recording.read(path))
        self.held: list[dict[str, Any]] = []
        self.own = handover.describe()
        self.listings = {folder: set(recording.names_in(folder)) for folder in sys.path}
        if os.environ.keys() & {"PMIX_RANK", "PMI_RANK"}:
            give_up("MPIRank", "it is an MPI rank, and an import could join the ranks that are running")
        self.refuse_if(self.compare_inherited(self.process))
        if sys.argv[0] in ("", "-"):
            give_up("NoScript", "Python reads it from standard input, so a change to it would go unseen")

    def refuse_if(self, refusal: tuple[str, str] | None) -> None:
        if refusal:
            give_up(*refusal)

    def capture_output(self) -> None:
        """What the imports print is kept for the start that they belong to."""
        for number in (1, 2):
            name = os.path.join(recording.FOLDER, f"{os.getpid()}.output")
            file = os.open(name, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
            os.unlink(name)
            os.dup2(file, number)
            os.close(file)

    def refuse_import(self, reason: str, problem: str) -> NoReturn:
        """An import can't be undone. If the earlier ones are worth holding, a new Python makes only those."""
        self.guards.is_importing = False
        entry = self.entries[len(self.held)]
        try:
            if entry["late"] and any(held["file"] and not recording.is_standard(held["file"]) for held in self.held):
                tell("preparing")
                execute(self.process, self.path, len(self.held))
        except OSError:
            pass
        give_up(reason, f"`import {entry['name']}` {problem}")

    def catch_up(self) -> None:
        for entry in self.entries[len(self.held) : self.limit]:
            if entry["name"] not in sys.modules:
                self.guards.load(entry)
            self.held.append(entry)
            self.refuse_if(self.find_hiding_file(entry["folders"], "ImportsOwnModule"))

    def has_more_to_import(self) -> bool:
        """A program imports some modules late, such as when it has loaded its data and makes an optimizer."""
        data = recording.read(self.path)
        if len(data) > self.size:
            self.size, entries = len(data), recording.decode(data)
            # Its process ID may have passed on to another.
            if entries[:1] == [self.process]:
                self.entries = entries[1:]
        return len(self.held) < min(len(self.entries), self.limit)

    def wait(self) -> recording.Recorder:
        """Returns when this process has taken over."""
        self.capture_output()
        self.guards = guards.Guards(self.refuse_import)
        listener = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        if os.path.exists(handover.socket_of(os.getpid())):
            os.unlink(handover.socket_of(os.getpid()))
        listener.bind(handover.socket_of(os.getpid()))
        listener.listen(1)
        listener.settimeout(POLL_SECONDS)
        self.catch_up()
        tell("ready")
        while os.getppid() == self.agent:
            try:
                number, _ = listener._accept()  # type: ignore[attr-defined]
            except _socket.timeout:
                if self.has_more_to_import():
                    tell("busy")
                    self.catch_up()
                    tell("ready")
                continue
            listener.close()
            return self.answer(_socket.socket(fileno=number))
        os._exit(1)

    def answer(self, proxy: Any) -> recording.Recorder:
        proxy.settimeout(None)
        pid, ((_, _, streams),), _, _ = proxy.recvmsg(16, _socket.CMSG_SPACE(12))
        path = recording.path_of(int(pid))
        process = recording.decode(recording.read(path))[0]
        old, new = self.own["env"], process["env"]
        changes = {name: new.get(name) for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
        refusal = self.compare_inherited(process) or self.compare_variables(changes) or self.compare_files(process)
        proxy.send(marshal.dumps(refusal))
        if refusal or proxy.recv(16) != b"go":
            os._exit(1)
        proxy.close()

        self.guards.remove()
        self.take_streams([int.from_bytes(streams[i : i + 4], sys.byteorder) for i in (0, 4, 8)])
        # The folder may have been made again under the same name.
        os.chdir(process["inherited"]["working directory"])
        self.take_variables(changes)
        for finder in sys.path_importer_cache.values():
            getattr(finder, "invalidate_caches", lambda: None)()
        try:
            # The script won't be seen to import these.
            recording.append(path, *self.held)
        except OSError:
            pass
        return recording.Recorder(path)

    def compare_inherited(self, process: dict[str, Any]) -> tuple[str, str] | None:
        for title, value in process["inherited"].items():
            if self.own["inherited"].get(title) != value:
                return "StartDiffers", f"it differs from its standby in its {title}"
        return None

    def compare_variables(self, changes: dict[str, str | None]) -> tuple[str, str] | None:
        for name in sorted(changes):
            if name in self.guards.read_variables:
                return "VariableChanged", f"{name} had changed, which `import {self.guards.read_variables[name]}` reads"
            if not guards.is_set_per_start(name):
                return "StartDiffers", f"{name} had changed, which an import may read"
        return None

    def compare_files(self, process: dict[str, Any]) -> tuple[str, str] | None:
        if process["path"] != self.own["path"]:
            return "FilesChanged", "sys.path had changed"
        for folder, before in self.listings.items():
            for name in sorted(before ^ set(recording.names_in(folder))):
                if name.endswith((".dist-info", ".pth")) or name.split(".")[0] in self.guards.top_modules:
                    return "FilesChanged", f"{os.path.join(folder, name)} had come or gone"
        # An edited script may import other things, in another order, or set a variable first.
        own = {path: value for entry in self.held for path, value in entry["user_files"].items()}
        edited = (path for path, value in own.items() if recording.digest(recording.read(path)) != value)
        changed = next(edited, "") or self.guards.find_changed_file()
        if changed:
            return "FilesChanged", f"{changed} had changed"
        return self.find_hiding_file({folder for entry in self.held for folder in entry["folders"]}, "FilesChanged")

    def find_hiding_file(self, folders: set[str], reason: str) -> tuple[str, str] | None:
        """The script's folder, and those that it adds, are not on a standby's path. A cold import looks there."""
        for folder in sorted(folders - set(self.own["path"])):
            for name in recording.names_in(folder):
                path, module = os.path.join(folder, name), name.split(".")[0]
                if module in self.guards.top_modules:
                    # A plain folder counts as a package only if there is no other.
                    is_package = os.path.isfile(path + "/__init__.py") or (
                        os.path.isdir(path) and module not in sys.modules
                    )
                    if is_package or name.endswith((".py", ".pyc", ".so")):
                        return reason, f"{path} has the name of a module that its imports look for"
        return None

    def take_streams(self, streams: list[int]) -> None:
        """What is still in Python's buffers follows by itself."""
        for number, stream in enumerate(streams):
            printed = os.pread(number, os.fstat(number).st_size, 0) if number else b""
            os.dup2(stream, number)
            os.close(stream)
            try:
                while printed:
                    printed = printed[os.write(number, printed) :]
            except OSError:
                pass

    def take_variables(self, changes: dict[str, str | None]) -> None:
        for name, value in changes.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        # A framework plugin's sitecustomize has run before this one, and may have kept some. It has either name.
        for name in ("trainyard_sitecustomize", "sitecustomize"):
            getattr(sys.modules.get(name), "trainyard_variables_changed", lambda _: None)(changes)


def stand_by(order: str) -> recording.Recorder:
    """order is the path of a recording, and after the launch also the number of imports to make."""
    try:
        limit, _, path = order.partition(":")
        if not limit:
            launch(path)
        return Standby(path, int(limit)).wait()
    except BaseException as error:
        give_up("StandbyFailed", f"its standby has failed with {type(error).__name__}: {error}")
