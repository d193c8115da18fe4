#!/usr/bin/env python3
"""Starts every kind of child that outlives its parent, says "ready", and exits at the end of its input."""
import multiprocessing
import os
import signal
import subprocess
import sys


def double_fork() -> None:
    if os.fork() == 0:
        if os.fork() == 0:
            signal.pause()
        os._exit(0)
    os.wait()


def main() -> None:
    pool = multiprocessing.Pool(2)
    manager = multiprocessing.Manager()
    manager.dict()["answer"] = pool.apply(abs, (-42,))
    subprocess.Popen(["sleep", "600"], start_new_session=True, stdin=subprocess.DEVNULL)
    subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL,
                     preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN))
    double_fork()
    print("ready", flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
