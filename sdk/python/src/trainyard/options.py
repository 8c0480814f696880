"""The options of TrainerClient.train. They are Kubeflow's own, so either import works."""

from kubeflow.trainer.options import *  # noqa: F403
