"""Lightning as it is written for one machine. Arguments such as devices=2 go to its Trainer."""

import sys

import lightning
import torch
from report import report


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        return self.layer(batch).square().mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def on_train_end(self) -> None:
        report(self)


# deepspeed adds --local_rank.
pairs = (argument.split("=") for argument in sys.argv[1:] if not argument.startswith("--"))
settings = {name: int(value) for name, value in pairs}
trainer = lightning.Trainer(max_steps=2, barebones=True, **settings)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.randn(64, 4), batch_size=4))
