#!/usr/bin/env python3
"""The benchmarks' jobs. Each prints its rate, which leaves out start-up, and a digest of its results."""
import hashlib
import os
import sys
import time
from pathlib import Path
from typing import Any, Callable

Result = tuple[float, bytes]


def load(shape: tuple[int, ...], batch: int, batches: int) -> Result:
    import torch

    class Samples(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return batch * batches

        def __getitem__(self, index: int) -> Any:
            return torch.full(shape, float(index))

    started = time.perf_counter()
    loader = torch.utils.data.DataLoader(Samples(), batch_size=batch, num_workers=2,
                                         multiprocessing_context="fork")
    sums = [float(samples.sum()) for samples in loader]
    return batch * batches / (time.perf_counter() - started), repr(sums).encode()


def train(steps: int = 12, batch: int = 64) -> Result:
    import torch
    from torch import nn

    torch.manual_seed(1)
    model = nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
                          nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(1),
                          nn.Flatten(), nn.Linear(64, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    images, labels = torch.randn(batch, 3, 96, 96), torch.randint(10, (batch,))
    started = 0.0
    for step in range(-2, steps):
        if step == 0:
            started = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
    rate = batch * steps / (time.perf_counter() - started)
    return rate, b"".join(weights.detach().numpy().tobytes() for weights in model.parameters())


def train_as_rank() -> Result:
    """Only the first rank prints. STEPS sets the length."""
    import torch

    torch.distributed.init_process_group("gloo")
    torch.manual_seed(1)
    steps = int(os.environ.get("STEPS", "600"))
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256))
    loader = torch.utils.data.DataLoader(range(32 * steps), batch_size=32, num_workers=2,
                                         multiprocessing_context="fork")
    started = time.perf_counter()
    for indices in loader:
        model(indices[:, None].expand(-1, 256) / 1e9).sum().backward()
    if torch.distributed.get_rank() == 0:
        print(steps / (time.perf_counter() - started), "-", flush=True)
    torch.distributed.barrier()
    os._exit(0)  # PyTorch 2.10 with Gloo can deadlock as Python exits


def read_files() -> Result:
    paths = [str(path) for path in sorted(Path("files").glob("*/*"))]
    total = 0
    started = time.perf_counter()
    for path in paths:
        with open(path, "rb") as file:
            total += len(file.read())
    return len(paths) / (time.perf_counter() - started), str(total).encode()


def call_kernel(calls: int = 2_000_000) -> Result:
    started = time.perf_counter()
    for _ in range(calls):
        os.getppid()
    return calls / (time.perf_counter() - started), b""


WORKLOADS: dict[str, Callable[[], Result]] = {
    "large-batches": lambda: load((3, 224, 224), 64, 120),
    "small-batches": lambda: load((3, 32, 32), 32, 1500),
    "convnet": train,
    "rank": train_as_rank,
    "small-files": read_files,
    "system-calls": call_kernel,
}

if __name__ == "__main__":
    rate, results = WORKLOADS[sys.argv[1]]()
    print(rate, hashlib.sha256(results).hexdigest())
