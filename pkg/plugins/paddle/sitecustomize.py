"""Fails a Fleet script that no launcher has started, where it would train alone in each pod of a Trainyard job."""

# What is patched here belongs to a package whose types are unknown.
# ruff: noqa: ANN401

import os
import sys
from typing import Any

import trainyard_site

# Holds advice in place of a number, to fail a Python that has missed this file.
GUARD = "PADDLE_WITH_GLOO"


def lift_guard_before(owner: Any, method: str) -> None:
    """The guard stays until Paddle is about to read it, so a program that only starts another passes it on."""
    original = getattr(owner, method)

    def lifted(*args: object, **kwargs: object) -> object:
        trainyard_site.unset_default(GUARD)
        return original(*args, **kwargs)

    setattr(owner, method, lifted)


def patch_role_maker(module: Any) -> None:
    """With a static graph, Fleet never reads PADDLE_TRAINERS_NUM, which holds advice until a launcher replaces it."""
    original = module.PaddleCloudRoleMaker._generate_role

    def generate_role(role_maker: Any) -> None:
        trainers = os.environ.get("PADDLE_TRAINERS_NUM", "1")
        if not trainers.isdigit():
            raise RuntimeError(f"Trainyard: {trainers}")
        original(role_maker)

    module.PaddleCloudRoleMaker._generate_role = generate_role
    lift_guard_before(module.PaddleCloudRoleMaker, "_gloo_init")


PATCHES = {
    "paddle.distributed.fleet.base.role_maker": patch_role_maker,
    # init_parallel_env makes a ParallelEnv first.
    "paddle.distributed.parallel": lambda module: lift_guard_before(module.ParallelEnv, "__init__"),
    "paddle.distributed.launch.context": lambda module: lift_guard_before(module.Context, "__init__"),
}

trainyard_site.restore_image()
sys.meta_path.insert(0, trainyard_site.PatchAfterImport(PATCHES))
trainyard_site.import_hidden_sitecustomize()
