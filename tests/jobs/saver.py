#!/usr/bin/env python3
"""Usage: saver.py [late] [loader] [spawn] [fatal]
A trainer that logs each SIGUSR1 in the file `saves`, and runs until the file `finish` exists.
late: installs its handler only once the file `loaded` exists. loader: has DataLoader workers, which
inherit the handler. spawn: starts two ranks with torch.multiprocessing. fatal: dies after saving."""
import os
import signal
import sys
import time

rank = os.environ.get("RANK") or os.environ.get("OMPI_COMM_WORLD_RANK") or "none"
trainer = os.getpid()


def log(path: str, line: str) -> None:
    with open(path, "a") as file:
        file.write(line + "\n")


def await_file(path: str) -> None:
    while not os.path.exists(path):
        time.sleep(0.02)


def save(*_: object) -> None:
    log("saves", f"rank {rank}" if os.getpid() == trainer else "worker")
    if "fatal" in sys.argv:
        signal.signal(signal.SIGUSR1, signal.SIG_DFL)
        signal.raise_signal(signal.SIGUSR1)


def train() -> None:
    if "late" in sys.argv:
        log("loading", rank)
        await_file("loaded")
    signal.signal(signal.SIGUSR1, save)
    if "loader" in sys.argv:
        import torch
        batches = iter(torch.utils.data.DataLoader(range(100), num_workers=2, multiprocessing_context="fork"))
        next(batches)
    log("ready", rank)
    await_file("finish")


def train_as_rank(number: int) -> None:
    global rank
    import torch.distributed
    rank = str(number)
    torch.distributed.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=number, world_size=2)
    train()


if "spawn" in sys.argv:
    rank = "of the parent"
    signal.signal(signal.SIGUSR1, save)
if __name__ == "__main__" and "spawn" in sys.argv:
    import torch.multiprocessing
    torch.multiprocessing.spawn(train_as_rank, nprocs=2)
elif __name__ == "__main__":
    train()
