# torchrun and NCCL. /dev/shm, IPC and PIDs stay on `auto`, which keeps the ranks of a node together.
version: 1

# Each rank is a PyTorch trainer with its own DataLoader.
extends: pytorch

# The other ranks would wait in a collective for one that lost a process, and hold their GPUs until it times
# out. Ending the job lets the scheduler or `--restart` start it again.
on-oom: stop

env:
  # By default NCCL gives only "unhandled system error". This makes it print which call failed and why.
  NCCL_DEBUG: WARN
