"""Lets a Python process that has just begun hand its work to a standby.

The process then stays as the standby's proxy, since its parent waits for it: it passes signals on, and ends as the
standby does. This module runs in the program's own processes, so it imports only what is built in.
"""

# The recordings' types are unknown.
# ruff: noqa: ANN401

from __future__ import annotations

import _signal
import _socket
import marshal
import os
import sys

import trainyard_recording as recording

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

# Only a standby has this variable. The agent has the same name.
STANDBY_ENV = "TRAININGJOB_STANDBY"
# These tell apart the workers of a pod, which have the same command line.
LOCAL_RANKS = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "PADDLE_LOCAL_RANK")
# A standby that takes longer to answer is of no use.
TIMEOUT_SECONDS = 2


def inherited_files() -> dict[int, object]:
    """A standby gets the standard streams from its proxy, so of those only the kind matters."""
    files: dict[int, object] = {}
    for number in sorted(map(int, recording.names_in("/proc/self/fd"))):
        try:
            if os.get_inheritable(number):
                files[number] = os.isatty(number) if number < 3 else os.readlink(f"/proc/self/fd/{number}")
        except OSError:
            # That was the listing's own.
            pass
    return files


def inherited() -> dict[str, str]:
    """What a process gets from its parent, other than its arguments, variables and standard streams."""
    status = dict(line.partition(":\t")[::2] for line in os.fsdecode(recording.read("/proc/self/status")).splitlines())
    groups = {
        "user": "Uid Gid Groups CapEff NoNewPrivs Seccomp",
        "umask": "Umask",
        "blocked or ignored signals": "SigBlk SigIgn",
        "CPUs or memory nodes": "Cpus_allowed Mems_allowed",
    }
    found = {title: " ".join(status.get(name, "") for name in names.split()) for title, names in groups.items()}
    try:
        with open("/proc/self/numa_maps", "rb", buffering=0) as maps:
            found["memory policy"] = str(maps.read(100).split()[1:2])
    except OSError:
        pass
    namespaces = sorted(recording.names_in("/proc/self/ns"))
    return {
        **found,
        "open files or terminal": str(inherited_files()),
        "limits": os.fsdecode(recording.read("/proc/self/limits")),
        "priority": str((os.getpriority(os.PRIO_PROCESS, 0), os.sched_getscheduler(0))),
        "namespaces": " ".join(os.path.realpath("/proc/self/ns/" + name).split("/")[-1] for name in namespaces),
        "working directory": os.getcwd(),
    }


def describe() -> dict[str, Any]:
    """Returns the first entry of this process's recording."""
    variables = (entry.partition(b"=") for entry in recording.read("/proc/self/environ").split(b"\0") if entry)
    return {
        "executable": sys.executable,
        "command": recording.read("/proc/self/cmdline").split(b"\0")[:-1],
        # A sitecustomize may have changed the one into the other.
        "first_env": {os.fsdecode(name): os.fsdecode(value) for name, _, value in variables if name},
        "env": dict(os.environ),
        "path": list(sys.path),
        "inherited": inherited(),
        "files": inherited_files(),
        "cpus": os.sched_getaffinity(0),
        "nice": os.getpriority(os.PRIO_PROCESS, 0),
        "ignored": [number for number in range(1, 65) if _signal.getsignal(number) == _signal.SIG_IGN],
    }


def socket_of(pid: int) -> str:
    return os.path.join(recording.FOLDER, f"{pid}.sock")


def connect(path: str) -> Any:
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    connection.settimeout(TIMEOUT_SECONDS)
    try:
        connection.connect(path)
    except OSError:
        connection.close()
        raise
    return connection


def send(connection: Any, *fields: object) -> None:
    connection.send(b"\0".join(os.fsencode(str(field)) for field in fields))


def call_agent(kind: str, *fields: object) -> Any:
    """The kinds of message are described in internal/agent/standby/socket.go."""
    connection = connect(os.path.join(recording.FOLDER, "pool.sock"))
    send(connection, kind, os.getpid(), *fields)
    return connection


def act_as_proxy(agent: Any, standby: Any, pid: int) -> NoReturn:
    def forward(number: int, _: object) -> None:
        try:
            os.kill(pid, number)
        except OSError:
            pass

    # The agent kills the standby when this process ends, however it does.
    code = 1
    try:
        for number in _signal.valid_signals() - {_signal.SIGKILL, _signal.SIGSTOP, _signal.SIGCHLD}:
            _signal.signal(number, forward)
        agent.settimeout(None)
        agent.send(b"go")
        agent.recv(16)
        try:
            standby.send(b"go")
        except OSError:
            # The agent is about to say how it has ended.
            pass
        code = int(agent.recv(16))
        if code < 0:
            import resource

            # The standby has left its own core dump.
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            if -code != _signal.SIGKILL:
                _signal.signal(-code, _signal.SIG_DFL)
            os.kill(os.getpid(), -code)
    finally:
        os._exit(code if code >= 0 else 128 - code)


def hand_over(agent: Any, pid: int) -> None:
    """Returns only if the standby won't do. It runs nothing until it is told to, so no work is done twice."""
    try:
        standby = connect(socket_of(pid))
        try:
            streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
            standby.sendmsg([str(os.getpid()).encode()], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
            refusal = marshal.loads(standby.recv(4096))
            if not refusal:
                act_as_proxy(agent, standby, pid)
        finally:
            standby.close()
    except (OSError, EOFError):
        refusal = ("NoAnswer", "its standby did not answer")
    send(agent, *refusal)


def begin() -> recording.Recorder | None:
    """Hands over to a standby and never returns, or else returns the recorder for a cold start, if there can be one."""
    try:
        process = describe()
        path = recording.path_of(os.getpid())
        if os.path.exists(path):
            # This process has replaced itself with another Python.
            os.unlink(path)
        recording.append(path, process)
        script, command = sys.argv[0], process["command"]
        if script == "-m":
            script = os.fsdecode(command[-len(sys.argv)])
        elif script in ("", "-", "-c"):
            script = f"`python {script or '-'}`"
        key = recording.digest(repr((sys.executable, command, [os.getenv(name) for name in LOCAL_RANKS])).encode())
        variables = (f"{name}={value}" for name, value in process["first_env"].items() if name.startswith("PYTHON"))
        agent = call_agent("begin", key, script, sys.executable, *variables)
        try:
            pid = int(agent.recv(16))
            if pid:
                hand_over(agent, pid)
        finally:
            agent.close()
        return recording.Recorder(path)
    except (OSError, ValueError, IndexError):
        # The program has changed its user, or the agent's volume is full.
        return None
