"""Installs the package as users do, outside the checkout. What it depends on comes from the tests' environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
OFFLINE = ["--no-index", "--no-build-isolation"]


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))}
    env["GIT_CONFIG_GLOBAL"] = os.devnull
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--no-deps", PROJECT, cwd=folder)
    [built] = folder.glob("trainyard-*.whl")
    return built


def git_url(folder):
    # A repository of its own has the files as they are now, committed or not.
    repository = folder / "repository"
    shutil.copytree(PROJECT, repository / "sdk/python", ignore=shutil.ignore_patterns(".*", "__pycache__"))
    run("git", "init", cwd=repository)
    run("git", "add", ".", cwd=repository)
    run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "All", cwd=repository)
    return f"git+{repository.as_uri()}#subdirectory=sdk/python"


@pytest.mark.parametrize("requirement", [wheel, git_url])
def test_pip_installs(requirement, tmp_path):
    run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", "venv", cwd=tmp_path)
    python = tmp_path / "venv/bin/python"
    run(python, "-m", "pip", "install", *OFFLINE, requirement(tmp_path), cwd=tmp_path)

    installed = Path(run(python, "-c", "import trainyard; print(trainyard.__file__)", cwd=tmp_path).strip()).parent
    assert installed.is_relative_to(tmp_path / "venv")
    assert (installed / "py.typed").exists()
    assert (installed / "pod/start.py").exists()
