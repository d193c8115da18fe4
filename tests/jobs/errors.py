#!/usr/bin/env python3
"""Usage: errors.py SCENE [ARGUMENT...]
Jobs that end in an error, and ones that only look as if they did. Lines that tests look for carry a mark."""
import ctypes
import logging
import mmap
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback

MIB = 1 << 20
kept = []


def look_up(_=None):
    return {}["label"]  # mark: look up


def fail(message):
    raise RuntimeError(message)  # mark: fail


def chained():
    try:
        look_up()
    except KeyError as error:
        raise RuntimeError("the step failed") from error


def grouped():
    try:
        look_up()
    except KeyError as error:
        first = error
    raise ExceptionGroup("tasks", [first, ValueError("later")])  # noqa: F821


def in_pool():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.map(look_up, [0])


def under_progress_bar():
    sys.stderr.write(" 10%|#  | 1/10\r 20%|## | 2/10")
    look_up()


def survives(status="1"):
    try:
        look_up()
    except KeyError:
        logging.exception("skipping a sample")
    for step in range(20):
        print("step", step, file=sys.stderr)
    sys.exit(int(status))


def survives_then_fails():
    try:
        look_up()
    except KeyError:
        traceback.print_exc()
    fail("for good")


def thread_fails():
    thread = threading.Thread(target=look_up)
    thread.start()
    thread.join()
    sys.exit(1)


def outlived_by_thread():
    threading.Thread(target=threading.Event().wait).start()
    look_up()


def raises_when_stopped():
    signal.signal(signal.SIGTERM, lambda *_: look_up())
    threading.Event().wait()  # mark: wait for the stop


def crash():
    ctypes.string_at(0)  # mark: crash


def in_loader(what):
    import torch

    class Samples(torch.utils.data.Dataset):
        def __len__(self):
            return 8

        def __getitem__(self, index):
            return globals()[what]() if index == 5 else index

    list(torch.utils.data.DataLoader(Samples(), num_workers=2, multiprocessing_context="fork"))


def fill_memory():
    while True:
        kept.append(b"x" * (8 * MIB)), time.sleep(0.04)  # mark: fill memory


def in_rank(what):
    """Rank 1 fails, and the others then lose it in a collective."""
    import torch
    import torch.distributed as dist
    dist.init_process_group("gloo")
    # PyTorch 2.10 can deadlock as Python exits: Gloo's thread needs the GIL to drop a tensor that no other
    # C++ object holds. A view holds its base, and this one is never freed.
    total = torch.ones(1)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(total.view(1)))
    for step in range(10):
        dist.all_reduce(total)
        if step == 5 and dist.get_rank() == 1:
            globals()[what]()


def print_then_die():
    print("step 1")
    os.kill(os.getpid(), signal.SIGKILL)


def save_checkpoints(folder):
    import torch
    for step in range(9):
        torch.save(torch.ones(750_000), f"{folder}/{step}.pt")  # mark: save


def load_cut_checkpoint():
    import torch
    torch.save(torch.ones(100_000), "last.pt")
    os.truncate("last.pt", 200_000)
    torch.load("last.pt")


def write_files(folder, count, size, per_second="1e6"):
    for number in range(int(count)):
        with open(f"{folder}/{number}", "wb") as file:  # mark: open
            file.write(bytes(int(size)))
        time.sleep(1 / float(per_second))


def keep_mappings(count, then="exit"):
    for number in range(int(count)):
        kept.append(mmap.mmap(-1, 4096))
        if number % 4000 == 0:
            time.sleep(0.2)
    look_up() if then == "fail" else None


def start_threads():
    for _ in range(64):
        threading.Thread(target=threading.Event().wait, daemon=True).start()


def lock_memory():
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.mlock(ctypes.create_string_buffer(MIB), MIB):
        raise OSError(ctypes.get_errno(), f"mlock: {os.strerror(ctypes.get_errno())}")


def make_segment(name):
    os.write(os.open(f"/dev/shm/{name}", os.O_CREAT | os.O_EXCL | os.O_WRONLY), b"x")
    os.kill(os.getpid(), signal.SIGKILL)


def reopen_hdf5(when_forked):
    import h5py
    worker = multiprocessing.get_context("fork").Process(target=signal.pause, daemon=True)
    with h5py.File("weights.h5", "w"):
        worker.start() if when_forked == "open" else None
    worker.start() if when_forked == "closed" else None
    h5py.File("weights.h5", "w")  # mark: reopen


def blur(shade):
    import cv2
    import numpy
    return int(cv2.GaussianBlur(numpy.full((1200, 1200, 3), shade, numpy.uint8), (9, 9), 0).max())


def opencv_after_fork():
    blur(0)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(pool.map(blur, [1, 2]))


def read_names(names):
    for number, _ in enumerate(names):
        if number % 40_000 == 0:
            time.sleep(0.015)
    time.sleep(2)


def copy_by_reading():
    names = [f"image-{number:040}" for number in range(1_200_000)]
    fork = multiprocessing.get_context("fork")
    workers = [fork.Process(target=read_names, args=[names]) for _ in range(3)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
    sys.exit(1)


def take(size, start):
    kept.append(b"x" * MIB)
    time.sleep(max(0, start + len(kept) * 7 / int(size) - time.monotonic()))  # mark: take


def in_loop(size):
    start = time.monotonic()
    for _ in range(int(size)):
        take(size, start)
    time.sleep(1)


def load_table(size):
    start = time.monotonic()
    while len(kept) < int(size):
        take(size, start)


def train_step(size):
    load_table(size)


def touch_memory(stride):
    while True:
        kept.append(mmap.mmap(-1, 32 * MIB, mmap.MAP_PRIVATE))
        kept[-1].madvise(mmap.MADV_HUGEPAGE)
        kept[-1][::int(stride)] = b"x" * (32 * MIB // int(stride))
        time.sleep(0.15)


def touch_segment(stride):
    with open("/dev/shm/segment", "w+b") as file:
        file.truncate(128 * MIB)
        time.sleep(0.3)  # so that the segment is first seen empty
        mmap.mmap(file.fileno(), 0)[::int(stride)] = b"x" * (128 * MIB // int(stride))


if __name__ == "__main__":
    globals()[sys.argv[1].replace("-", "_")](*sys.argv[2:])
