"""Kubeflow's constants, such as constants.TRAINJOB_RUNNING. They are its own, so either import works."""

from kubeflow.trainer.constants import constants

__all__ = ["constants"]
