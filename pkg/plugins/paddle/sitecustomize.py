"""Fails a Fleet script that no launcher has started, where it would train alone in each pod of a Trainyard job."""

# What is patched here belongs to a package whose types are unknown.
# ruff: noqa: ANN401

import os
import sys
from typing import Any

import trainyard_site


def patch_role_maker(module: Any) -> None:
    """With a static graph, Fleet never reads PADDLE_TRAINERS_NUM, which holds advice until a launcher replaces it."""
    original = module.PaddleCloudRoleMaker._generate_role

    def generate_role(role_maker: Any) -> None:
        trainers = os.environ.get("PADDLE_TRAINERS_NUM", "1")
        if not trainers.isdigit():
            raise RuntimeError(f"Trainyard: {trainers}")
        original(role_maker)

    module.PaddleCloudRoleMaker._generate_role = generate_role


trainyard_site.restore_image()
# It is there to fail a Python that has missed this file.
trainyard_site.unset_default("PADDLE_WITH_GLOO")
sys.meta_path.insert(0, trainyard_site.PatchAfterImport({"paddle.distributed.fleet.base.role_maker": patch_role_maker}))
trainyard_site.import_hidden_sitecustomize()
