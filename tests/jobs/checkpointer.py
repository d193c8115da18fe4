#!/usr/bin/env python3
"""A trainer that needs its workers to save a checkpoint on a signal (SIGTERM unless one is named)."""
import multiprocessing
import os
import signal
import sys
import time


def main() -> None:
    number = signal.Signals[sys.argv[1]] if len(sys.argv) > 1 else signal.SIGTERM
    pool = multiprocessing.Pool(2)
    workers = multiprocessing.active_children()
    arrivals, wake_up = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wake_up)  # one byte for each delivery, where Python would merge calls of the handler
    signal.signal(number, lambda *_: None)
    os.set_blocking(arrivals, True)
    print("training", flush=True)
    os.read(arrivals, 1)

    pool.map(time.sleep, [float(os.environ.get("SAVE_SECONDS", "0.3"))] * 2)
    os.write(wake_up, b"\0")
    signals = len(os.read(arrivals, 64))
    alive = sum(worker.is_alive() for worker in workers)
    print(f"saved after {signals} signal with {alive} workers", flush=True)
    pool.close()
    pool.join()


if __name__ == "__main__":
    main()
