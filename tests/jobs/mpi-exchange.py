#!/usr/bin/env python3
"""Two MPI ranks swap 8 MiB, which within a node goes through shared memory, and compare their /dev/shm."""
import os

from mpi4py import MPI


def main() -> None:
    world = MPI.COMM_WORLD
    peer = 1 - world.rank
    received = bytearray(8 << 20)
    world.Sendrecv(bytes([world.rank + 1]) * len(received), peer, recvbuf=received, source=peer)
    assert received == bytes([peer + 1]) * len(received), "the message arrived damaged"
    devices = set(world.allgather(os.stat("/dev/shm").st_dev))
    if world.rank == 0:
        print(f"{world.size} ranks communicated on {len(devices)} /dev/shm")


if __name__ == "__main__":
    main()
