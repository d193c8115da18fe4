#!/usr/bin/env python3
"""One rank of a torchrun job on Gloo. Each rank has its own data, and all must end with the same weights."""
import torch
import torch.distributed as dist


def main() -> None:
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    model = torch.nn.Linear(4, 1, bias=False)
    dist.broadcast(model.weight.data, 0)
    for _ in range(100):
        inputs = torch.randn(16, 4)
        model.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True)).backward()
        dist.all_reduce(model.weight.grad)
        model.weight.data -= 0.1 * model.weight.grad / dist.get_world_size()
    weights = [torch.empty(1, 4) for _ in range(dist.get_world_size())]
    dist.all_gather(weights, model.weight.detach())
    assert all(torch.equal(each, weights[0]) for each in weights), "the ranks disagree"
    assert torch.allclose(weights[0], torch.ones(1, 4), atol=1e-3), "the model did not learn"
    if dist.get_rank() == 0:
        print(f"trained on {len(weights)} ranks")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
