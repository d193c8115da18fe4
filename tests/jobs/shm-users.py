#!/usr/bin/env python3
"""Sends 200 MB through each named way of using /dev/shm, and checks that all of it arrives."""
import hashlib
import multiprocessing as mp
import os
import random
import shutil
import subprocess
import sys
import tempfile
from multiprocessing import shared_memory
from pathlib import Path
from typing import Any, Callable

DATA = random.Random(1).randbytes(1_000_000) * 200


def in_child(work: Callable[[], None]) -> None:
    child = mp.get_context("fork").Process(target=work)
    child.start()
    child.join()
    assert child.exitcode == 0, f"the child ended with {child.exitcode}"


def fill(buffer: Any) -> None:
    memoryview(buffer).cast("B")[:] = DATA


def make_temporary() -> str:
    fd, path = tempfile.mkstemp(dir="/dev/shm")
    with open(fd, "wb") as file:
        file.write(DATA)
    return path


def use_shared_memory() -> None:
    def open_by_name() -> None:
        again = shared_memory.SharedMemory(segment.name)
        fill(again.buf)

    segment = shared_memory.SharedMemory(create=True, size=len(DATA))
    try:
        in_child(open_by_name)
        assert bytes(segment.buf) == DATA
    finally:
        segment.unlink()


def use_array() -> None:
    array = mp.Array("B", len(DATA))
    in_child(lambda: fill(array.get_obj()))
    assert bytes(array.get_obj()) == DATA
    assert "/memfd:" in Path("/proc/self/maps").read_text(), "the array went to a file on disk"


def use_mkstemp() -> None:
    path = make_temporary()
    assert subprocess.run(["cmp", path, "-"], input=DATA).returncode == 0
    os.unlink(path)


def digest(array: Any) -> tuple[str, bytes]:
    return type(array).__name__, hashlib.sha1(array).digest()


def use_joblib() -> None:
    import joblib
    import numpy
    array = numpy.frombuffer(DATA, numpy.uint8)
    results = joblib.Parallel(n_jobs=2)(joblib.delayed(digest)(array) for _ in range(2))
    assert results == [("memmap", digest(array)[1])] * 2


def count_and_send(lock: Any, total: Any, queue: Any) -> None:
    for _ in range(1000):
        with lock:
            total.value += 1
    queue.put(os.getpid())


def use_locks() -> None:
    for context in (mp.get_context("fork"), mp.get_context("spawn")):
        shared = (context.Lock(), context.RawValue("i"), context.Queue())
        children = [context.Process(target=count_and_send, args=shared) for _ in range(2)]
        for child in children:
            child.start()
        assert {shared[2].get() for _ in children} == {child.pid for child in children}
        assert shared[1].value == 2000


def check_move(move: Callable[[str, str], object]) -> None:
    source, destination = make_temporary(), Path(tempfile.mkdtemp()) / "moved"
    move(source, str(destination))
    assert not os.path.lexists(source) and not destination.is_symlink()
    assert destination.read_bytes() == DATA
    shutil.rmtree(destination.parent)


def use_mv() -> None:
    check_move(lambda source, destination: subprocess.run(["mv", source, destination], check=True))


def use_shutil_move() -> None:
    check_move(shutil.move)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[f"use_{name}"]()
        print(f"{name} works")
