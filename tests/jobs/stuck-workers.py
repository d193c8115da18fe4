#!/usr/bin/env python3
"""Usage: stuck-workers.py SCENE
Sets a scene of worker processes, says "ready", and stays in it. Lines that tests look for carry a mark."""
import multiprocessing
import os
import signal
import sys
import threading
import time
from typing import Any

fork = multiprocessing.get_context("fork")
cache_lock = threading.Lock()


def ready() -> None:
    os.write(1, b"ready\n")


def load_sample() -> None:
    with cache_lock:  # mark: deadlock
        pass


def fork_deadlock() -> None:
    """Forks while another thread holds a lock."""
    held = threading.Event()

    def refresh_cache() -> None:
        with cache_lock:
            held.set()
            time.sleep(600)

    threading.Thread(target=refresh_cache, daemon=True).start()
    held.wait()
    worker = fork.Process(target=load_sample)
    worker.start()
    ready()
    worker.join()


def idle_pool() -> None:
    with fork.Pool(8) as pool, fork.Manager():
        pool.map(abs, range(100))
        ready()
        time.sleep(600)


def idle_loader() -> None:
    from torch.utils.data import DataLoader
    batches: Any = iter(DataLoader(range(1000), num_workers=4))  # type: ignore[arg-type]
    next(batches)
    ready()
    time.sleep(600)


def dead_worker() -> None:
    results = fork.Queue()
    fork.Process(target=lambda: os.kill(os.getpid(), signal.SIGKILL)).start()
    ready()
    results.get()  # mark: dead worker


def zombies() -> None:
    for _ in range(3):
        if os.fork() == 0:
            os._exit(0)
    ready()
    threading.Event().wait()


globals()[sys.argv[1].replace("-", "_")]()
