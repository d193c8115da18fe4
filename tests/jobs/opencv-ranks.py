#!/usr/bin/env python3
"""Trains from a DataLoader whose data set uses OpenCV: alone, or as one rank of a torchrun job on Gloo."""
import os
import sys

import cv2
import numpy
import torch
from torch.utils.data import DataLoader, Dataset


class Blurred(Dataset):
    def __len__(self) -> int:
        return 16

    def __getitem__(self, index: int) -> torch.Tensor:
        image = numpy.full((512, 512, 3), index, numpy.float32)
        return torch.from_numpy(cv2.resize(cv2.GaussianBlur(image, (9, 9), 0), (8, 8))).flatten()


def main() -> None:
    cv2.setNumThreads(-1)  # the default count, which a build with TBB works out only when asked
    images = Blurred()
    # OpenCV is used before the workers are forked, as by a script that looks at its first sample.
    model: torch.nn.Module = torch.nn.Linear(len(images[0]), 1)
    ranks = int(os.environ.get("WORLD_SIZE", 1))
    if ranks > 1:
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    steps = 0
    for batch in DataLoader(images, batch_size=4, num_workers=1):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        steps += 1
    print(f"trained {steps} steps on {ranks} ranks, OpenCV threads: {cv2.getNumThreads()}\n", end="")
    sys.stdout.flush()
    os._exit(0)  # PyTorch 2.10 with Gloo can deadlock as Python exits


if __name__ == "__main__":
    main()
