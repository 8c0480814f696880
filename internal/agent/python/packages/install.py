"""Installs a requirements file into a virtual environment that also sees the image's packages.

    install.py FOLDER REQUIREMENTS

pip then leaves out what the image has, such as PyTorch, and needs neither root nor a writable image.
"""

from __future__ import annotations

import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import time
import venv

# An outage of the index is waited out, as one of a registry is. Otherwise it could use up a long job's restarts.
PATIENCE_SECONDS = 600
# Only pip's log tells an index that is down from one that lacks a package.
OUTAGE = re.compile(
    r"Could not fetch URL \S+ (?!40\d |There was a problem confirming the ssl)"
    r"|HTTP error (5\d\d|429)|ReadTimeoutError|IncompleteRead|OSError: \w+ConnectionPool"
)


def create(folder: str, python: str) -> None:
    venv.EnvBuilder(system_site_packages=True, symlinks=True).create(folder)
    if sys.prefix == sys.base_prefix:
        return
    # The image's Python is a virtual environment itself. A new one would see only the system's packages.
    ask = [python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]
    with open(os.path.join(subprocess.check_output(ask, text=True).strip(), "image.pth"), "w") as file:
        for packages in site.getsitepackages([sys.prefix]):
            print(f"import site; site.addsitedir({packages!r})", file=file)


def is_python_script(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        first, second = file.readline(512), file.readline(512)
    # Where Python's path is too long for the first line, installers write a second one that sh and Python both accept.
    interpreter = second[len(b"'''exec'") :] if second.startswith(b"'''exec'") else first[len(b"#!") :]
    words = os.fsdecode(interpreter).replace('"', " ").split()
    return first.startswith(b"#!") and bool(words) and os.path.realpath(words[0]) == os.path.realpath(sys.executable)


def copy_scripts(python: str) -> None:
    """A script of the image, such as torchrun, names the image's Python, which doesn't see the new packages."""
    folders = {os.path.dirname(sys.executable), sysconfig.get_path("scripts"), os.path.join(site.getuserbase(), "bin")}
    for name in {name for folder in folders if os.path.isdir(folder) for name in os.listdir(folder)}:
        script, copy = shutil.which(name), os.path.join(os.path.dirname(python), name)
        if script and not os.path.lexists(copy) and is_python_script(script):
            with open(script, "rb") as original, open(copy, "wb") as file:
                original.readline()
                file.write(f"#!{python}\n".encode() + original.read())
            os.chmod(copy, 0o755)


def run_pip(python: str, requirements: str, scratch: str) -> tuple[int, bool]:
    """Returns pip's exit code, and whether it failed to reach an index."""
    os.makedirs(scratch, exist_ok=True)
    log = os.path.join(scratch, "pip.log")
    pip = [python, "-m", "pip", "install", "--no-input", "--no-cache-dir", "--disable-pip-version-check", "--log", log]
    # The image's /tmp may be read-only.
    code = subprocess.call(
        [*pip, "--no-warn-script-location", "-r", requirements], env=dict(os.environ, TMPDIR=scratch)
    )
    outage = None
    if code != 0 and os.path.exists(log):
        with open(log, errors="replace") as file:
            outage = OUTAGE.search(file.read())
    shutil.rmtree(scratch, ignore_errors=True)
    return code, outage is not None


def main(folder: str, requirements: str) -> int:
    python = os.path.join(folder, "bin", "python")
    create(folder, python)
    deadline, delay = time.monotonic() + PATIENCE_SECONDS, 2
    while True:
        code, outage = run_pip(python, requirements, os.path.join(folder, "tmp"))
        if not outage:
            copy_scripts(python)
            return code
        if time.monotonic() > deadline:
            print("error: the package index can't be reached; set PIP_INDEX_URL to one that the pods can reach")
            return code
        print(f"The package index can't be reached; trying again in {delay} s", flush=True)
        time.sleep(delay)
        delay = min(2 * delay, 60)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
