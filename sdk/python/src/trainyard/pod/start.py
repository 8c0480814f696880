"""Prepares a pod for a Python function, once, and then becomes the launcher that runs it."""

from __future__ import annotations

import fcntl
import json
import os
import subprocess
import sys
from pathlib import Path


def ask_python(expression: str) -> list[str]:
    """Evaluates a list in the image's Python. This process runs with -S, and can't see its packages."""
    program = f"import sys, json, importlib.util as modules; print(); print(json.dumps({expression}))"
    answer: list[str] = json.loads(subprocess.check_output([sys.executable, "-c", program]).splitlines()[-1])
    return answer


def has_module(name: str) -> bool:
    return bool(ask_python(f"[1 for spec in [modules.find_spec({name!r})] if spec and spec.origin]"))


def run_or_exit(command: list[str], env: dict[str, str], problem: str) -> None:
    """Passes the output on, since a silent install would look like a stall."""
    reason = ""
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        for raw in process.stdout or []:
            line = raw.decode(errors="replace").rstrip()
            if line.startswith("ERROR: "):
                reason = line[len("ERROR") :]
            if not line.startswith("Requirement already satisfied"):
                print(line, file=sys.stderr, flush=True)
    if process.returncode != 0:
        sys.exit(f"Error: packages_to_install: {problem}{reason}")


def install(folder: Path, packages: Path, arguments: list[str]) -> None:
    """Installs into a virtual environment that sees the image's packages, so pip adds only what is missing."""
    print("Installing packages_to_install", file=sys.stderr, flush=True)
    env = dict(os.environ, TMPDIR=str(folder), PIP_DISABLE_PIP_VERSION_CHECK="1")
    venv = [sys.executable, "-m", "venv", "--clear", str(folder / "venv")]
    problem = "the image has no pip; add pip or the packages to the image"
    run_or_exit([*venv, "--without-pip"] if has_module("pip") else venv, env, problem)
    site = next(folder.glob("venv/lib/*/site-packages"))
    (site / "image.pth").write_text("\n".join(ask_python("[entry for entry in sys.path if entry]")))
    pip = [str(folder / "venv/bin/python"), "-m", "pip", "install", "--no-user", "--no-cache-dir"]
    run_or_exit([*pip, *arguments], env, "pip failed, so check the names and pip_index_urls")
    packages.unlink(missing_ok=True)
    packages.symlink_to(site)


def main() -> None:
    order = json.loads(sys.argv[1])
    folder = Path(order["folder"])
    script, ready, with_mpi4py = folder / order["script"], folder / "ready", folder / "with-mpi4py"
    packages = folder / "packages"
    # The ranks of an MPI node take turns, and a restart in place finds the work done.
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        is_first = not ready.exists()
        if order["pip"]:
            if is_first:
                install(folder, packages, order["pip"])
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(packages)]))
            os.environ["PATH"] = os.pathsep.join([str(folder / "venv/bin"), *os.get_exec_path()])
        if is_first:
            script.write_text(order["text"], encoding="utf-8")
            if "stand_in" in order and not has_module("trainyard"):
                (folder / "trainyard.py").write_text(order["stand_in"], encoding="utf-8")
            if order["mpi"] and has_module("mpi4py"):
                with_mpi4py.touch()
            ready.touch()

    command = order["launcher"]
    if command[0].startswith("python"):
        # The image's own, and not the one that is now first on the PATH.
        command[0] = sys.executable
    if with_mpi4py.exists():
        # Otherwise a rank that has raised waits for the others for ever.
        command += ["-m", "mpi4py"]
    os.environ.setdefault("PYTHONUNBUFFERED", "1")
    if not os.access("/tmp", os.W_OK):
        os.environ.setdefault("TMPDIR", str(folder))
    try:
        os.execvp(command[0], [*command, str(script)])
    except FileNotFoundError:
        sys.exit(f"Error: the image has no {command[0]}; choose another image, or add it with packages_to_install")


if __name__ == "__main__":
    main()
