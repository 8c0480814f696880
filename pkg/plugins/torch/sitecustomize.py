"""Makes the pods of a Trainyard job one process group, whichever launcher the job's command uses.

Python imports this file at its start. Only torchrun reads the PET_* variables that describe the job. This file passes
them to other launchers as each is imported, and fails a program that would still train alone. It uses only the standard
library, and has to load in any image's Python 3.7 or later.
"""

# What is patched here belongs to packages whose types are unknown.
# ruff: noqa: ANN401

from __future__ import annotations

import functools
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import trainyard_site

if TYPE_CHECKING:
    from collections.abc import Callable

OPT_OUT = "TRAININGJOB_JOIN_GROUP"
# Marks a LOCAL_RANK that this file set, and no launcher.
DEFAULTED_LOCAL_RANK = "TRAININGJOB_DEFAULTED_LOCAL_RANK"
# Holds advice in place of a number, to fail a Python that trains without having imported this file.
GUARD = "TORCHDYNAMO_REPRO_LEVEL"
READS_GUARD = "torch._dynamo.config"
USE_TORCHRUN = "Start it as `torchrun SCRIPT`, with no flags"

# A program may change these before it has to be started again under torchrun.
START_ENV = {name: value for name, value in os.environ.items() if name != "TRAININGJOB_STANDBY"}
START_FOLDER = Path("/proc/self/cwd").resolve()
START_COMMAND = os.fsdecode(Path("/proc/self/cmdline").read_bytes()).split("\0")[:-1]
POD_INDEX = int(START_ENV.get("TRAININGJOB_REPLICA_INDEX", "0"))


def read_size() -> tuple[bool, int]:
    """Returns whether the job is elastic, and its pods. An elastic job has at least that many."""
    nodes = START_ENV.get("PET_NNODES", "1")
    return ":" in nodes, int(nodes.split(":")[0])


ELASTIC, NODES = read_size()


def trainyard_variables_changed(changes: dict[str, str | None]) -> None:
    """A standby of the agent calls this when it takes over, since it imported this file during an earlier start."""
    global START_ENV, ELASTIC, NODES
    START_ENV = {name: value for name, value in {**START_ENV, **changes}.items() if value is not None}
    ELASTIC, NODES = read_size()


def leave_for_status(message: str) -> None:
    """The job's status shows this file. A launcher's own report would push the message out of the log's end."""
    if os.access("/dev/termination-log", os.W_OK):
        Path("/dev/termination-log").write_text(message)


def fail(problem: str, remedy: str = USE_TORCHRUN) -> NoReturn:
    message = f"Trainyard: {problem}. {remedy}. If it is meant to run on its own, set {OPT_OUT}=false."
    leave_for_status(message)
    raise RuntimeError(message)


def announce(action: str) -> None:
    print(f"Trainyard: {action}. To run a program on its own, set {OPT_OUT}=false.", file=sys.stderr)


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def launched_processes() -> int:
    """The number of processes that torchrun or deepspeed started in this pod, or 0 if neither did."""
    return int(os.environ.get("LOCAL_WORLD_SIZE" if under_torchrun() else "LOCAL_SIZE", "0"))


def processes_per_pod() -> int:
    value = os.environ["PET_NPROC_PER_NODE"]
    if value.isdigit():
        return int(value)
    import torch

    if not torch.cuda.is_available():
        remedy = "Check the image and the node's driver, or for other devices set numProcPerNode"
        fail("the pod has GPUs or resource claims, and CUDA is not available", remedy)
    return int(torch.cuda.device_count())


def start_under_torchrun() -> None:
    """Replaces this process with torchrun and the same command, unless something has given it a rank."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.current_process().name != "MainProcess":
        return
    if "RANK" in os.environ or "LOCAL_RANK" in os.environ:
        return
    if sys.argv[0] in ("", "-"):
        fail("the pod's processes can't share a script that is read from standard input")
    announce("starting again under torchrun, to join the job's other pods")
    sys.stdout.flush()
    os.chdir(START_FOLDER)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--no_python", "--"]
    env = {"PYTHONUNBUFFERED": "1", **START_ENV}
    if not ELASTIC:
        # This may be a step that only one pod runs, so torchrun keeps its own 15 minutes in place of the job's day.
        env["PET_RDZV_CONF"] = env.get("PET_RDZV_CONF", "").replace("timeout=86400", "timeout=900", 1)
    os.execve(sys.executable, [*torchrun, sys.executable, *START_COMMAND[1:]], env)


def patch_accelerate_state(module: Any) -> None:
    """Accelerator and transformers' Trainer join a group only where they have been given a rank."""
    original = module.PartialState.__init__

    @functools.wraps(original)
    def init(state: Any, cpu: bool = False, **kwargs: object) -> None:
        if not module.PartialState._shared_state:
            start_under_torchrun()
        if not cpu and not module.PartialState._shared_state and state.default_device.type == "cpu":
            # Fails if the pod was given GPUs.
            processes_per_pod()
            # Accelerate forms a group of CPUs only when it is told to. These two bring their own backends.
            cpu = "torch_xla" not in sys.modules and os.environ.get("ACCELERATE_USE_DEEPSPEED", "").lower() != "true"
        original(state, cpu, **kwargs)

    module.PartialState.__init__ = init


def patch_accelerate_launch(module: Any) -> None:
    """`accelerate launch` calls torchrun, but with its own defaults in place of some of the PET_* variables."""
    original = module._validate_launch_command

    def validate(args: Any) -> object:
        rank_flag, processes_flag = args.machine_rank, args.num_processes
        result = original(args)
        if args.num_machines > 1 and (ELASTIC or args.num_machines != NODES):
            fail(f"accelerate is set to {args.num_machines} machines, and the job has {size()}", "Remove num_machines")
        # All pods read the same configuration file, so the rank in it can't be right.
        args.machine_rank = POD_INDEX if rank_flag is None else rank_flag
        args.rdzv_conf = args.rdzv_conf or os.environ.get("PET_RDZV_CONF", "")
        if ELASTIC:
            args.rdzv_backend = os.environ["PET_RDZV_BACKEND"]
            args.max_restarts = args.max_restarts or int(os.environ["PET_MAX_RESTARTS"])
        else:
            args.main_process_ip = args.main_process_ip or os.environ.get("MASTER_ADDR")
            args.main_process_port = args.main_process_port or int(os.environ["PET_MASTER_PORT"])
            # num_processes counts those of all machines.
            if args.num_machines == 1 and args.num_processes == NODES * processes_per_pod():
                args.num_processes = processes_per_pod()
        if processes_flag is not None:
            os.environ["PET_NPROC_PER_NODE"] = str(max(args.num_processes // args.num_machines, 1))
        return result

    module._validate_launch_command = validate


def patch_deepspeed(module: Any) -> None:
    """`deepspeed` runs on one machine unless it has a hostfile. Each pod starts its own processes, with no ssh."""
    original = module.parse_args

    def parse_args(*args: object, **kwargs: object) -> object:
        flags = original(*args, **kwargs)
        if Path(flags.hostfile).is_file():
            return flags
        if ELASTIC or not hasattr(flags, "no_ssh"):
            fail("deepspeed can't join an elastic job, nor any job without its flag --no_ssh, which older ones lack")
        if flags.include or flags.exclude or flags.num_nodes not in (-1, NODES):
            fail(f"deepspeed's flags don't fit a job of {size()}", "Remove --include, --exclude and --num_nodes")
        slots = flags.num_gpus if flags.num_gpus > 0 else processes_per_pod()
        first_devices = ",".join(map(str, range(slots)))
        if not f"{os.environ.get('CUDA_VISIBLE_DEVICES') or first_devices},".startswith(first_devices + ","):
            fail("deepspeed would ignore CUDA_VISIBLE_DEVICES in a job of several pods")
        # Without ssh the hosts' names are only counted.
        hosts = {f"pod-{index}": slots for index in range(NODES)}
        module.fetch_hostfile = lambda _: hosts
        flags.no_ssh = True
        flags.node_rank = POD_INDEX if flags.node_rank < 0 else flags.node_rank
        flags.master_addr = flags.master_addr or os.environ.get("MASTER_ADDR") or os.environ["PET_MASTER_ADDR"]
        return flags

    module.parse_args = parse_args


def patch_lightning(module: Any) -> None:
    """Lightning's Trainer takes the defaults of its arguments from PL_TRAINER_*, and starts a pod's processes."""
    # With LOCAL_RANK set, it would wait for processes that nothing starts.
    if os.environ.pop(DEFAULTED_LOCAL_RANK, "") and not launched_processes():
        os.environ.pop("LOCAL_RANK", None)
    if under_torchrun():
        os.environ.setdefault("PL_TRAINER_NUM_NODES", os.environ.get("GROUP_WORLD_SIZE", ""))
    devices = str(launched_processes() or os.environ["PET_NPROC_PER_NODE"])
    if devices.isdigit():
        os.environ.setdefault("PL_TRAINER_DEVICES", devices)

    def validate_settings(_: object, num_devices: int, num_nodes: int) -> None:
        if ELASTIC and not under_torchrun():
            remedy = f"{USE_TORCHRUN}, and give Lightning num_nodes=int(os.environ['GROUP_WORLD_SIZE'])"
            fail("Lightning can't join an elastic job by itself", remedy)
        if not ELASTIC and num_nodes != NODES:
            fail(f"Lightning is set to {num_nodes} nodes, and the job has {size()}", f"Give it num_nodes={NODES}")
        if launched_processes() not in (0, num_devices):
            problem = f"Lightning is set to {num_devices} devices, and the pod has {launched_processes()} processes"
            fail(problem, "Remove its argument devices")

    module.LightningEnvironment.validate_settings = validate_settings


def patch_process_group(module: Any) -> None:
    """A script that was written for torchrun expects its rank in the environment."""
    original = module.init_process_group

    @functools.wraps(original)
    def init_process_group(*args: object, **kwargs: object) -> object:
        given = dict(zip(("backend", "init_method", "timeout", "world_size", "rank", "store"), args), **kwargs)  # noqa: B905
        if given.get("init_method") in (None, "env://") and given.get("store") is None and given.get("rank", -1) == -1:
            start_under_torchrun()
        if not launched_processes():
            announce("waiting for the rest of the process group")
        return original(*args, **kwargs)

    module.init_process_group = init_process_group


def patch_optimizer(module: Any) -> None:
    """The last check, for any program: by its first step it must be in a group with the other pods."""
    checked = False

    def before_step(*_: object) -> None:
        nonlocal checked
        if checked:
            return
        # Fails if the program has fallen back to the CPU.
        processes_per_pod()
        if is_alone():
            remedy = f"{USE_TORCHRUN}, and have it call init_process_group; give Lightning num_nodes={NODES}"
            fail(f"the job has {size()}, and this program trains without the others", remedy)
        checked = True

    module.register_optimizer_step_pre_hook(before_step)


def put_guard_back(_: object) -> None:
    if GUARD in START_ENV:
        os.environ.setdefault(GUARD, START_ENV[GUARD])


def patch_torchrun(_: object) -> None:
    """The workers of a torchrun that has found this file will too, with no help from worker-python.sh."""
    trainyard_site.unset_default("PYTHON_EXEC")


def patch_excepthook() -> None:
    """A script that was written for torchrun may look for its rank before it calls anything that is patched here."""
    original = sys.excepthook

    def excepthook(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if kind is KeyError and error.args == ("LOCAL_RANK",):
            start_under_torchrun()
        original(kind, error, traceback)
        # A script that starts its own workers may want these too, and must not run under torchrun.
        if kind is KeyError and error.args in (("RANK",), ("WORLD_SIZE",)):
            advice = f"Trainyard: {error} is not set. {USE_TORCHRUN}; or, if it starts its own workers, read NODE_RANK."
            print(advice, file=sys.stderr)
            leave_for_status(advice)

    sys.excepthook = excepthook


def is_alone() -> bool:
    import torch.distributed as dist

    in_group = dist.is_available() and dist.is_initialized()
    if under_torchrun():
        # An elastic job that is down to one process needs no group.
        too_few = int(os.environ.get("GROUP_WORLD_SIZE", NODES)) < NODES
        return too_few or not (in_group or os.environ.get("WORLD_SIZE") == "1")
    if not in_group:
        return True
    # Where each pod has made a group of its own, each has a rank 0.
    return bool(dist.get_world_size() < NODES or (POD_INDEX > 0 and dist.get_rank() == 0))


def size() -> str:
    return f"{NODES} or more pods" if ELASTIC else f"{NODES} pods"


PATCHES: dict[str, Callable[[Any], None]] = {
    "accelerate.state": patch_accelerate_state,
    "accelerate.commands.launch": patch_accelerate_launch,
    "deepspeed.launcher.runner": patch_deepspeed,
    "lightning.fabric.plugins.environments.lightning": patch_lightning,
    "lightning_fabric.plugins.environments.lightning": patch_lightning,
    "torch.distributed.distributed_c10d": patch_process_group,
    "torch.distributed.launcher.api": patch_torchrun,
    "torch.optim.optimizer": patch_optimizer,
    READS_GUARD: put_guard_back,
}


class LiftGuard:
    """A finder that finds nothing. The guard is gone only while PyTorch reads it, so child processes still get it."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == READS_GUARD:
            trainyard_site.unset_default(GUARD)


def join_group() -> None:
    only_process = os.environ["PET_NPROC_PER_NODE"] == "1" and "RANK" in os.environ
    if only_process and "LOCAL_RANK" not in os.environ:
        os.environ.update({"LOCAL_RANK": "0", DEFAULTED_LOCAL_RANK: "1"})
    patch_excepthook()
    sys.meta_path[:0] = [LiftGuard(), trainyard_site.PatchAfterImport(PATCHES)]


def run_alone() -> None:
    """Removes what would make this program, or one that it starts, wait for the other pods."""
    if not launched_processes():
        for name in ("MASTER_ADDR", "MASTER_PORT", "NODE_RANK", "RANK", "LOCAL_RANK", "WORLD_SIZE"):
            os.environ.pop(name, None)
    os.environ.pop("PL_TRAINER_NUM_NODES", None)
    trainyard_site.unset_default(GUARD)
    trainyard_site.unset_default("PYTHON_EXEC")
    trainyard_site.hide_from_children()


trainyard_site.restore_image()
if os.environ.get(OPT_OUT) == "false":
    run_alone()
elif "PET_NPROC_PER_NODE" in os.environ:
    join_group()
else:
    trainyard_site.unset_default(GUARD)
trainyard_site.import_hidden_sitecustomize()
