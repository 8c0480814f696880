"""Runs the command that a pod would get, on this machine."""

import functools
import importlib.metadata
import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from samples import AWKWARD, package_index
from trainyard import CustomTrainer, RuntimeKind, function, source
from trainyard.runtimes import Template

PLAIN = Template(RuntimeKind.TRAINING_RUNTIME, "plain", {})


@pytest.fixture
def run(tmp_path):
    folder = tmp_path / "volume"
    folder.mkdir()

    def run(trainer, template=PLAIN):
        command = function.command(trainer, template, str(folder))
        assert "$" not in "".join(command), "the kubelet would expand it"
        # This is an image with no trainyard and no locale, whose PATH has nothing but Python.
        env = {"PATH": str(Path(sys.executable).parent), "LC_ALL": "C", "PIP_CONFIG_FILE": os.devnull}
        return subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.fixture
def index(tmp_path):
    # The image has an older tqdm.
    for path, content in package_index("tqdm", "999.0").items():
        file = tmp_path / "index" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    return tmp_path / "index"


def load(tmp_path, text, name="train"):
    (tmp_path / "user.py").write_text(text, encoding="utf-8")
    return runpy.run_path(str(tmp_path / "user.py"))[name]


@pytest.mark.parametrize("opening", ["", "if 1:\n    "], ids=["at the top", "indented"])
def test_text_stays_text(run, tmp_path, opening):
    body = f'def train(given):\n        import json\n        print(json.dumps([given, r"""{AWKWARD}"""]))\n'
    done = run(CustomTrainer(func=load(tmp_path, opening + body), func_args={"given": AWKWARD}))
    assert json.loads(done.stdout) == [AWKWARD, AWKWARD], done.stderr


def test_arguments_keep_their_types(run):
    def train(**arguments):
        print(arguments)

    arguments = {"shape": (2, 3), "limits": [float("-inf"), float("nan")], "by_id": {1: None}, "steps": range(3)}
    assert run(CustomTrainer(func=train, func_args=arguments)).stdout == f"{arguments}\n"


def test_postponed_annotations_stay_postponed(run, tmp_path):
    text = "from __future__ import annotations\ndef train(path: Unknown = 1):\n    print(path)\n"
    assert run(CustomTrainer(func=load(tmp_path, text))).stdout == "1\n"


def test_modules_in_the_working_folder_can_be_imported(run, tmp_path):
    def train():
        import model

        print(model.LAYERS)

    (tmp_path / "model.py").write_text("LAYERS = 12")
    assert run(CustomTrainer(func=train)).stdout == "12\n"


def test_a_spawned_process_does_not_train_again(run):
    def train():
        import multiprocessing

        child = multiprocessing.get_context("spawn").Process(target=print, args=["child"])
        child.start()
        child.join()

    done = run(CustomTrainer(func=train))
    assert (done.stdout, done.stderr) == ("child\n", "")


def test_packages_are_installed_once_and_beside_the_images(run, index):
    def train():
        import tqdm
        import tqdm_extra  # noqa: F401

        print(tqdm.VERSION)

    before = importlib.metadata.version("tqdm")
    # The index has no pytest, so the image's has to do.
    trainer = CustomTrainer(func=train, packages_to_install=["tqdm>=999", "pytest>=2"], pip_index_urls=[index.as_uri()])
    first = run(trainer)
    shutil.rmtree(index)
    second = run(trainer)
    assert (first.stdout, second.stdout) == ("999.0\n", "999.0\n"), first.stderr
    assert "Installing" not in second.stderr
    assert importlib.metadata.version("tqdm") == before


def test_a_failed_install_ends_with_the_reason_and_is_tried_again(run, index):
    def train():
        print("trained")

    trainer = CustomTrainer(func=train, packages_to_install=["tqdm>=1000"], pip_index_urls=[index.as_uri()])
    for _ in range(2):
        done = run(trainer)
        assert (done.returncode, done.stdout) == (1, "")
        assert "packages_to_install" in done.stderr.splitlines()[-1]
        assert done.stderr.endswith("No matching distribution found for tqdm>=1000\n")


def test_a_missing_launcher_is_named(run):
    def train():
        pass

    torch = Template(RuntimeKind.TRAINING_RUNTIME, "torch", {"spec": {"mlPolicy": {"torch": {}}}})
    assert "the image has no torchrun" in run(CustomTrainer(func=train), torch).stderr


def test_a_function_can_import_from_trainyard_in_any_image(run):
    def train():
        from trainyard import DATASET_PATH, update_trainjob_status

        print(DATASET_PATH, update_trainjob_status(progress_percent=1))

    assert run(CustomTrainer(func=train)).stdout == "/workspace/dataset False\n"


def takes(value):
    pass


async def asynchronous():
    pass


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"func": lambda: None}, "func: .* write a plain def"),
        ({"func": functools.partial(takes, 1)}, "func: .* write a plain def"),
        ({"func": asynchronous}, "func: .* write a plain def"),
        ({"func_args": {"valeu": 1}}, r"func_args: takes\(\) can't take them"),
        ({"func_args": {"value": [Path("/data")]}}, r"func_args\['value'\]: \[PosixPath.* use strings"),
        ({"func_args": {"value": object()}}, r"func_args\['value'\]: <object"),
        ({"func_args": {"value": "x" * 200_000}}, "takes 195 KiB, and a command holds 127 KiB"),
        ({"packages_to_install": "numpy"}, "packages_to_install: 'numpy' is not a list"),
    ],
)
def test_what_could_not_run_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        function.command(CustomTrainer(**{"func": takes, "func_args": {"value": 1}} | fields), PLAIN)


def test_a_function_with_no_source_is_refused():
    names = {}
    exec("def typed(): pass", names)
    with pytest.raises(ValueError, match="define it in a file or a notebook"):
        source.script(names["typed"], {})


def test_names_from_outside_are_warned_of():
    rate = 0.1

    def train(folder: Path = "."):
        import math

        print([math.sqrt(step * rate) for step in range(3)], os.sep, folder, train)

    with pytest.warns(UserWarning, match="uses Path, os, rate from outside"):
        source.script(train, {})
