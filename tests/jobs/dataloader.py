#!/usr/bin/env python3
"""Trains a small model from a DataLoader whose batches are 38 MB each, and checks what every batch holds."""
import argparse

import torch
from torch.utils.data import DataLoader, Dataset

BATCH = 64


class Images(Dataset):
    def __init__(self, count: int) -> None:
        self.count = count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return torch.full((3, 224, 224), float(index)), index


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=6)
    parser.add_argument("--start", choices=["fork", "spawn"], default="fork")
    parser.add_argument("--sharing", choices=["file_descriptor", "file_system"], default="file_descriptor")
    args = parser.parse_args()

    torch.multiprocessing.set_sharing_strategy(args.sharing)
    loader = DataLoader(Images(args.batches * BATCH), batch_size=BATCH, num_workers=2,
                        multiprocessing_context=args.start, worker_init_fn=Sharing(args.sharing))
    model = torch.nn.Linear(3, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-7)
    trained = 0
    for images, labels in loader:
        assert torch.equal(images.amin((1, 2, 3)), labels.float()), "a batch arrived damaged"
        assert torch.equal(images.amax((1, 2, 3)), labels.float()), "a batch arrived damaged"
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(images.mean((2, 3))).squeeze(1), labels.float()).backward()
        optimizer.step()
        trained += 1
    print(f"trained on {trained} batches")


class Sharing:
    """A spawned worker does not inherit its parent's sharing strategy."""

    def __init__(self, strategy: str) -> None:
        self.strategy = strategy

    def __call__(self, worker: int) -> None:
        torch.multiprocessing.set_sharing_strategy(self.strategy)


if __name__ == "__main__":
    main()
