#!/usr/bin/env python3
"""One rank of a data-parallel job over Gloo. Checks that all ranks end with the same weights."""
import argparse
import itertools
import os

import torch
import torch.distributed as dist


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--leaking-rank", type=int, help="never stop; this rank keeps 16 MiB a step")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    rank = dist.get_rank()
    torch.manual_seed(rank)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    kept = []
    for _ in range(50) if args.leaking_rank is None else itertools.count():
        inputs = torch.randn(32, 1)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), 3 * inputs).backward()
        optimizer.step()
        if rank == args.leaking_rank:
            kept.append(torch.ones(4 << 20))

    weight = model.module.weight.detach()
    weights = [torch.empty_like(weight) for _ in range(dist.get_world_size())]
    dist.all_gather(weights, weight)
    assert all(torch.equal(weight, other) for other in weights), "the ranks drifted apart"
    print(f"rank {rank} of {len(weights)} learnt {weight.item():.2f}\n", end="", flush=True)
    dist.barrier()
    os._exit(0)  # PyTorch 2.10 with Gloo can deadlock as Python exits


if __name__ == "__main__":
    main()
