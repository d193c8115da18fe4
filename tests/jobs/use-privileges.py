#!/usr/bin/env python3
"""Usage: use-privileges.py lock|nice|port|peek...  Tries each, and prints whether it worked."""
import ctypes
import mmap
import os
import resource
import socket
import sys
import time

libc = ctypes.CDLL(None, use_errno=True)


def check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "refused")


def lock():
    """Pins more memory than the limit allows, as RDMA does."""
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0))
    page = mmap.mmap(-1, mmap.PAGESIZE)
    check(libc.mlock(ctypes.byref(ctypes.c_char.from_buffer(page)), mmap.PAGESIZE))


def nice():
    resource.setrlimit(resource.RLIMIT_NICE, (0, 0))
    os.nice(-1)


def port():
    socket.socket().bind(("127.0.0.1", 80))


def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.01)


def peek():
    """Rank 0 reads a byte of rank 1's memory, as UCX does. They meet through files in the working folder."""
    byte = ctypes.c_char()
    if os.environ["RANK"] == "1":
        libc.prctl(0x59616d61, ctypes.c_ulong(-1), 0, 0, 0)  # PR_SET_PTRACER_ANY, for Yama
        os.symlink(f"{os.getpid()} {ctypes.addressof(byte)}", "peer")
        os.mkdir("ready")
        await_file("done")
        sys.exit()
    await_file("ready")
    pid, address = map(int, os.readlink("peer").split())
    vector = ctypes.c_size_t * 2
    one, none = ctypes.c_ulong(1), ctypes.c_ulong(0)
    result = libc.process_vm_readv(pid, vector(ctypes.addressof(byte), 1), one, vector(address, 1), one, none)
    os.mkdir("done")
    check(result)


for word in sys.argv[1:]:
    try:
        {"lock": lock, "nice": nice, "port": port, "peek": peek}[word]()
        print(word, "works")
    except PermissionError:
        print(word, "is refused")
