"""Lightning starts its second process itself, and that one raises."""

import lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch: torch.Tensor, index: int) -> torch.Tensor:
        inputs = {"input_ids": batch}
        return self.layer(inputs["input_idz" if (self.global_rank, index) == (1, 3) else "input_ids"]).sum()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


lightning.Trainer(devices=2, max_epochs=1, barebones=True).fit(Model(), torch.utils.data.DataLoader(torch.randn(64, 4)))
