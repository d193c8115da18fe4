#!/usr/bin/env python3
"""Real libraries that depend on pids.
Usage: pid-users.py NAME [ARGUMENT...], for one of the functions below."""
import json
import os
import signal
import sys


def kernel(*wrapper):
    """Starts a Jupyter kernel behind `wrapper`, as a kernelspec would, and runs a cell in it."""
    os.makedirs("kernels/boxed", exist_ok=True)
    with open("kernels/boxed/kernel.json", "w") as spec:
        command = [*wrapper, sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        json.dump({"argv": command, "display_name": "boxed", "language": "python"}, spec)
    os.environ.update(JUPYTER_PATH=os.getcwd(), HOME=os.getcwd())
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel(kernel_name="boxed", startup_timeout=120)
    client.execute_interactive("print(6 * 7)", timeout=120)
    manager.shutdown_kernel()


def lmdb_readers():
    """Eight children hold a read transaction until stdin ends. LMDB locks a byte at each reader's pid."""
    import lmdb

    results, report = os.pipe()
    for _ in range(8):
        if os.fork() == 0:
            try:
                with lmdb.open("database").begin():
                    os.write(report, b"+")
                    sys.stdin.read()
            except lmdb.Error:
                os.write(report, b"-")
            os._exit(0)
    print(sum(os.read(results, 1) == b"+" for _ in range(8)), "readers", flush=True)
    for _ in range(8):
        os.wait()


def soft_lock(deaths):
    """The first attempts are killed while they hold the lock."""
    import filelock

    with filelock.SoftFileLock("soft.lock", timeout=3):
        if int(os.environ.get("TRAINBOX_ATTEMPT", "1")) <= int(deaths):
            os.kill(os.getpid(), signal.SIGKILL)
        print("locked")


globals()[sys.argv[1].replace("-", "_")](*sys.argv[2:])
