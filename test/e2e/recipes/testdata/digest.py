"""Prints a digest of the weights in each of the files that it is given."""

import hashlib
import sys

import torch
from safetensors.torch import load_file

for path in sys.argv[1:]:
    saved = load_file(path) if path.endswith(".safetensors") else torch.load(path)
    weights = saved.get("state_dict", saved)
    assert weights, f"{path} has no weights"
    print(hashlib.sha256(b"".join(weights[name].numpy().tobytes() for name in sorted(weights))).hexdigest())
