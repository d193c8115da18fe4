#!/usr/bin/env python3
"""Usage: ddp-hangs.py SCENE [SECONDS]
One rank of a job over Gloo that hangs, or only waits for a slow rank.
Lines that tests look for carry a mark."""
import os
import sys
import time

import torch
import torch.distributed as dist


def lone_barrier() -> None:
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8))
    for step in range(10):
        model(torch.randn(4, 8)).sum().backward()  # mark: backward
        if step == 5 and dist.get_rank() == 0:
            dist.barrier()  # mark: lone barrier


def lone_metric() -> None:
    metrics = dist.new_group()
    if dist.get_rank() == 0:
        dist.all_reduce(torch.ones(1), group=metrics)  # mark: lone metric
    dist.barrier()  # mark: last barrier


def prepare_data(seconds: str) -> None:
    """Rank 0 takes next to no CPU, as it would for a slow download."""
    if dist.get_rank() == 0:
        for _ in range(int(seconds)):
            time.sleep(1)
    dist.barrier()


dist.init_process_group("gloo")
globals()[sys.argv[1].replace("-", "_")](*sys.argv[2:])
os._exit(0)  # PyTorch 2.10 with Gloo can deadlock as Python exits
