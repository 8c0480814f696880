"""Tells Trainyard's agent what only a Python process knows: its exception, and how the workers that it launches end.

The agent draws the conclusions. Nothing here prints, raises or starts a thread. At the start it imports only modules
that are built in, since any other could hide a module of the program's that has the same name.
"""

# What is patched here belongs to packages whose types are unknown.
# ruff: noqa: ANN401

from __future__ import annotations

import _signal
import atexit
import faulthandler
import os
import sys

import trainyard_torchrun

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any

FOLDER = os.path.dirname(os.path.dirname(__file__))
# The agent has the same number. It is a real-time signal that neither the C library nor a launcher uses.
STACK_SIGNAL = 57
# The variables that hold a process's rank: in PyTorch, Open MPI, PMIx, MPICH, PaddlePaddle, JAX and XGBoost.
RANKS = ("RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PADDLE_TRAINER_ID", "JAX_PROCESS_ID", "DMLC_TASK_ID")
# The launchers of PyTorch, DeepSpeed, PaddlePaddle and Lightning. What a script starts is its own affair.
LAUNCHERS = ("/torch/distributed/", "/deepspeed/launcher/", "/paddle/distributed/", "/strategies/launchers/")
# A launcher's child is a worker if it gets another value for one of these.
WORKER_MARKS = (*RANKS, "LOCAL_RANK", "LOCAL_SIZE", "TORCHELASTIC_RUN_ID")
# How much of a traceback, or of a worker's output, the agent gets.
TEXT_LIMIT = 8000

# The process IDs of this launcher's running workers, each with its output files and their sizes at its start.
workers: dict[int, dict[str, int]] = {}
reported: list[BaseException] = []


def tell(event: str, pid: int, number: object = "", error: str = "", text: str = "") -> bytes:
    """Waits for the agent's answer, so that the agent has this event before any output that follows it."""
    try:
        import _socket

        connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        try:
            connection.settimeout(2)
            connection.connect(os.path.join(FOLDER, "agent.sock"))
            fields = (event, str(pid), str(number), error[:2000], text[-TEXT_LIMIT:])
            connection.sendall("\0".join(field.replace("\0", "") for field in fields).encode(errors="replace"))
            connection.shutdown(_socket.SHUT_WR)
            return connection.recv(16)
        finally:
            connection.close()
    except (OSError, ImportError):
        return b""


def rank_in(env: Mapping[str, str]) -> str:
    return next((env[name] for name in RANKS if name in env), "")


def tell_exception(event: str, exception: BaseException | None) -> None:
    if not isinstance(exception, Exception):
        return
    try:
        import traceback

        text = "".join(traceback.format_exception(type(exception), exception, exception.__traceback__))
        summary = traceback.format_exception_only(type(exception), exception)
        # A SyntaxError's summary starts with the line at fault, indented.
        error = next(part for part in summary if not part.startswith(" "))
        if "Traceback (most recent call last)" in error:
            # A data loader, or torch.multiprocessing, has passed on the exception of another process.
            error = error.strip().splitlines()[-1]
        tell(event, getattr(exception, "error_pid", os.getpid()), "", error, text)
    except Exception:
        # The program's own exception matters more, and this one may come from its __str__.
        pass


def watch_exceptions() -> None:
    original = sys.excepthook

    def report(exception: BaseException | None) -> None:
        if exception is not None and not any(exception is earlier for earlier in reported):
            reported[:] = [exception]
            tell_exception("raised", exception)

    def excepthook(kind: type[BaseException], exception: BaseException, traceback: Any) -> None:
        report(exception)
        original(kind, exception, traceback)

    def at_exit() -> None:
        # For a program that has replaced the hook. pytest sets last_value too, for exceptions that it has caught.
        if "pytest" not in sys.modules:
            report(getattr(sys, "last_value", None))
        trainyard_torchrun.skip_teardown()

    sys.excepthook = excepthook
    atexit.register(at_exit)


def offer_stacks() -> None:
    """faulthandler writes from inside a signal handler, so it works while the GIL is held, and after a segfault."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
    file = os.open(os.path.join(FOLDER, "stacks", str(os.getpid())), flags, 0o666)
    # Python puts this back as it exits. By default the signal would kill it then.
    _signal.signal(STACK_SIGNAL, _signal.SIG_IGN)
    # Reading the frames of a thread that goes on running could crash the process.
    faulthandler.register(STACK_SIGNAL, file, all_threads=False)
    if not faulthandler.is_enabled():
        faulthandler.enable(file, all_threads=False)


def watch_signals(name: str) -> None:
    original = getattr(os, name)

    def send(pid: int, signal: int) -> None:
        answer = tell("signalling", pid, int(signal)) if signal and pid in workers else b""
        if answer.isdigit():
            # The worker has handed over to that standby. Its group has the data loaders, which a proxy wouldn't signal.
            try:
                original(int(answer), signal)
            except ProcessLookupError:
                pass
        # The agent spares a worker that may still be saving. torchrun would kill it 30 s after SIGTERM.
        elif answer != b"spare":
            original(pid, signal)

    if original.__module__ != __name__:
        setattr(os, name, send)


def starts_worker(caller: str, env: Mapping[str, str]) -> bool:
    is_launcher = any(folder in caller for folder in LAUNCHERS)
    return is_launcher and any(name in env and env[name] != os.getenv(name) for name in WORKER_MARKS)


def sizes_of(stdout: Any, stderr: Any) -> dict[str, int]:
    """PaddlePaddle's launcher sends a worker's output to a file, and so does torchrun with --tee or --redirects."""
    # A library says why it aborts on standard error, so a file for standard output alone is of no use.
    names = (getattr(stream, "name", None) for stream in (stdout, stderr) if stderr)
    try:
        return {name: os.stat(name).st_size for name in names if isinstance(name, str) and os.path.isfile(name)}
    except OSError:
        return {}


def last_output(sizes: dict[str, int]) -> str:
    """Returns the end of what was added to each file, with the file that was written last at the end."""
    ends = []
    try:
        for name in sorted(sizes, key=lambda name: os.stat(name).st_mtime_ns):
            limit = TEXT_LIMIT // len(sizes) - 1
            with open(name, "rb") as file:
                file.seek(max(sizes[name], os.stat(name).st_size - limit))
                ends.append(file.read(limit).decode(errors="replace").rstrip())
    except Exception:
        # The file is gone, or the interpreter is shutting down.
        pass
    return "\n".join(filter(None, ends))


def patch_subprocess(module: Any) -> None:
    """Only a worker's parent learns its exit code, and launchers exit 1 whatever that was."""
    import functools

    popen = module.Popen
    original_init, original_handle = popen.__init__, popen._handle_exitstatus

    @functools.wraps(original_init)
    def init(child: Any, *args: Any, **kwargs: Any) -> None:
        env, caller = kwargs.get("env"), sys._getframe(1).f_code.co_filename
        if not isinstance(env, dict) or not starts_worker(caller, env):
            original_init(child, *args, **kwargs)
            return
        sizes = sizes_of(kwargs.get("stdout"), kwargs.get("stderr"))
        original_init(child, *args, **kwargs)
        workers[child.pid] = sizes
        watch_signals("kill")
        watch_signals("killpg")
        tell("launched", child.pid, rank_in(env))

    # The defaults keep it working while the interpreter shuts down.
    def handle_exitstatus(child: Any, *args: Any, _workers: dict[int, Any] = workers, **kwargs: Any) -> None:
        original_handle(child, *args, **kwargs)
        if child.pid in _workers:
            tell("reaped", child.pid, child.returncode, text=last_output(_workers.pop(child.pid, {})))

    popen.__init__, popen._handle_exitstatus = init, handle_exitstatus


def patch_process_group(module: Any) -> None:
    import functools

    original_init, original_destroy = module.init_process_group, module.destroy_process_group

    @functools.wraps(original_init)
    def init_process_group(*args: Any, **kwargs: Any) -> object:
        result = original_init(*args, **kwargs)
        # Lightning and torch.multiprocessing put no rank in the environment.
        tell("joined", os.getpid(), module.get_rank())
        return result

    @functools.wraps(original_destroy)
    def destroy_process_group(*args: Any, **kwargs: Any) -> object:
        # In a `finally`, this makes the peers fail, and may hang, before the exception reaches excepthook.
        tell_exception("leaving", sys.exc_info()[1])
        return original_destroy(*args, **kwargs)

    module.init_process_group, module.destroy_process_group = init_process_group, destroy_process_group


PATCHES: dict[str, Callable[[Any], None]] = {
    "subprocess": patch_subprocess,
    "torch.distributed.distributed_c10d": patch_process_group,
    **trainyard_torchrun.PATCHES,
}


def patch(module: Any) -> None:
    try:
        PATCHES[module.__name__](module)
    except AttributeError:
        # This version of the module is left as it is.
        pass


class PatchOnImport:
    """A finder for sys.meta_path. It asks the finders after it, since some of those patch the same modules."""

    def __init__(self) -> None:
        self.searching: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in PATCHES or name in self.searching:
            return None
        self.searching.add(name)
        try:
            finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self.searching.discard(name)
        # Other kinds of loader serve many modules.
        if spec is not None and type(spec.loader).__name__ == "SourceFileLoader":
            execute = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                execute(module)
                patch(module)

            spec.loader.exec_module = exec_module
        return spec


def install() -> None:
    try:
        offer_stacks()
    except (OSError, ValueError, RuntimeError):
        # The agent's volume is full, or this is not the main thread.
        pass
    watch_exceptions()
    for name in PATCHES.keys() & sys.modules.keys():
        patch(sys.modules[name])
    sys.meta_path.insert(0, PatchOnImport())


def announce() -> None:
    """A standby does this only when it takes over."""
    tell("started", os.getpid(), rank_in(os.environ))
