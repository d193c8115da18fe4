#!/usr/bin/env python3
"""Trains from a DataLoader whose forked workers decode and blur images with OpenCV."""
import cv2
import numpy
import torch
from torch.utils.data import DataLoader, Dataset


class Photos(Dataset):
    def __len__(self) -> int:
        return 32

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        encoded = cv2.imencode(".png", numpy.full((256, 256, 3), index, numpy.uint8))[1]
        image = cv2.GaussianBlur(cv2.resize(cv2.imdecode(encoded, cv2.IMREAD_COLOR), (224, 224)), (5, 5), 0)
        return torch.from_numpy(image).float(), index


def main() -> None:
    model = torch.nn.Linear(3, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-5)
    trained = 0
    for images, labels in DataLoader(Photos(), batch_size=8, num_workers=2):
        assert torch.equal(images.amax((1, 2, 3)), labels.float()), "a batch arrived damaged"
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(images.mean((1, 2))).squeeze(1), labels.float()).backward()
        optimizer.step()
        trained += 1
    print(f"trained on {trained} batches")


if __name__ == "__main__":
    main()
