"""Train a classifier on the CSV files that the dataset initializer downloaded. Start it with torchrun.

A row is a class, from 0, followed by its features. The processes share the files out among themselves.
"""

from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

DATASET = Path("/workspace/dataset")


def read(paths: list[Path]) -> tuple[Tensor, Tensor]:
    """Return the features and the classes in these files."""
    lines = [line for path in paths for line in path.read_text().splitlines() if line]
    table = torch.tensor([[float(cell) for cell in line.split(",")] for line in lines])
    return table[:, 1:], table[:, 0].long()


def main() -> None:
    """Train on train/*.csv, and report the accuracy on test.csv."""
    dist.init_process_group("gloo")
    rank, world_size = dist.get_rank(), dist.get_world_size()
    paths = sorted(DATASET.glob("train/*.csv"))
    if len(paths) < world_size:
        raise SystemExit(f"{DATASET}/train has {len(paths)} CSV files; give each of the {world_size} processes one")
    points, labels = read(paths[rank::world_size])
    test_points, test_labels = read([DATASET / "test.csv"])

    model = nn.Linear(points.shape[1], int(test_labels.max()) + 1)
    replica = DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
    for _ in range(100):
        optimizer.zero_grad()
        nn.functional.cross_entropy(replica(points), labels).backward()
        optimizer.step()

    with torch.no_grad():
        accuracy = (model(test_points).argmax(dim=1) == test_labels).float().mean()
        print(f"world_size={world_size} weights={model.weight.abs().sum():.4f} test_accuracy={accuracy:.4f}")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
