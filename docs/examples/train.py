"""A stand-in for a training script, for docs/tour.md. It needs only Python, and goes wrong on request."""
import argparse
import os
import queue

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--leak", action="store_true", help="keep every batch")
parser.add_argument("--hang", action="store_true", help="wait for a last batch that never comes")
args = parser.parse_args()

weight = 1.0
kept = []
print(f"training for {args.steps} steps", flush=True)
for step in range(args.steps):
    batch = queue.Queue().get() if args.hang and step == args.steps - 1 else os.urandom(4 << 20)
    if args.leak:
        kept.append(batch)
    weight -= args.lr * 2 * weight
    if abs(weight) > 1000:
        raise ValueError("the loss diverged")
print(f"final loss {weight ** 2:.4f}")
