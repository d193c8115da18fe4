#!/usr/bin/env python3
"""Usage: frameworks.py lightning|transformers SECONDS|hang
Trains a tiny model with workers, evaluation and checkpoints, for about that long or until it hangs."""
import sys
import threading
import time
from typing import Any

import torch

HANGS = sys.argv[2] == "hang"
EPOCHS, STEPS = 2, 10


class Samples(torch.utils.data.Dataset):
    def __len__(self) -> int:
        return 2 * STEPS

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        return {"inputs": torch.randn(4), "labels": torch.ones(1)}


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
        self.steps = 0

    def forward(self, inputs: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        self.steps += self.training
        if HANGS and self.steps > STEPS:
            threading.Event().wait()  # mark: hang
        if self.training and not HANGS:
            time.sleep(float(sys.argv[2]) / EPOCHS / STEPS)
        return {"loss": torch.nn.functional.mse_loss(self.layer(inputs), labels)}


def with_lightning() -> None:
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.model = Model()

        def training_step(self, batch: Any) -> Any:
            return self.model(**batch)["loss"]

        def validation_step(self, batch: Any) -> None:
            self.log("loss", self.model(**batch)["loss"])

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return torch.optim.SGD(self.parameters(), lr=0.1)

    loaders = [torch.utils.data.DataLoader(Samples(), 2, num_workers=2, multiprocessing_context="fork")
               for _ in range(2)]
    trainer = lightning.Trainer(max_epochs=EPOCHS, log_every_n_steps=1, enable_progress_bar=False)
    trainer.fit(Module(), *loaders)


def with_transformers() -> None:
    import transformers
    torch.multiprocessing.set_start_method("fork")
    arguments = transformers.TrainingArguments(
        "out", num_train_epochs=EPOCHS, per_device_train_batch_size=2, dataloader_num_workers=2,
        eval_strategy="epoch", save_strategy="epoch", report_to=[], disable_tqdm=True)
    transformers.Trainer(Model(), arguments, train_dataset=Samples(), eval_dataset=Samples()).train()


if __name__ == "__main__":
    globals()[f"with_{sys.argv[1]}"]()
