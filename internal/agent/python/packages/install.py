"""Installs a requirements file into a virtual environment that also sees the image's packages.

    install.py FOLDER REQUIREMENTS

pip then leaves out what the image has, such as PyTorch, and needs neither root nor a writable image.
"""

import os
import shlex
import shutil
import site
import subprocess
import sys
import sysconfig
import venv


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


def wrap_scripts(python: str) -> None:
    """A script of the image, such as torchrun, names the image's Python, which doesn't see the new packages."""
    folders = {os.path.dirname(sys.executable), sysconfig.get_path("scripts"), os.path.join(site.getuserbase(), "bin")}
    for name in {name for folder in folders if os.path.isdir(folder) for name in os.listdir(folder)}:
        script, wrapper = shutil.which(name), os.path.join(os.path.dirname(python), name)
        if script and not os.path.lexists(wrapper) and is_python_script(script):
            with open(wrapper, "w") as file:
                file.write(f'#!/bin/sh\nexec {shlex.quote(python)} {shlex.quote(script)} "$@"\n')
            os.chmod(wrapper, 0o755)


def main(folder: str, requirements: str) -> int:
    python, scratch = os.path.join(folder, "bin", "python"), os.path.join(folder, "tmp")
    create(folder, python)
    os.makedirs(scratch, exist_ok=True)
    pip = [python, "-m", "pip", "install", "--no-input", "--no-cache-dir", "--disable-pip-version-check"]
    # The image's /tmp may be read-only.
    environment = dict(os.environ, TMPDIR=scratch)
    code = subprocess.call([*pip, "--no-warn-script-location", "-r", requirements], env=environment)
    shutil.rmtree(scratch, ignore_errors=True)
    wrap_scripts(python)
    return code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
