#!/usr/bin/env python3
"""Usage: hangs.py SCENE [ARGUMENT...]
Jobs that hang, and healthy ones that look like them. Lines that tests look for carry a mark."""
import ctypes
import fcntl
import hashlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

FOR_EVER = 10**9


def log_for_ever() -> None:
    while True:
        print("still here", flush=True)
        time.sleep(0.2)  # mark: logger


def start_logger() -> None:
    threading.Thread(target=log_for_ever, daemon=True).start()


def end_after(seconds: str) -> None:
    signal.signal(signal.SIGALRM, lambda *_: os._exit(0))
    signal.alarm(int(seconds))


def deadlock() -> None:
    lock = threading.Lock()
    lock.acquire()
    lock.acquire()  # mark: deadlock


def logged_deadlock() -> None:
    start_logger()
    deadlock()


def abort_in_deadlock(seconds: str) -> None:
    """As NCCL's watchdog does."""
    threading.Timer(float(seconds), lambda: os._exit(1)).start()
    deadlock()


def fail_with_logger() -> None:
    threading.Thread(target=log_for_ever).start()
    raise ValueError("no such label")


def deadlock_at_the_exit() -> None:
    """In a C destructor, after the last Python frame has gone."""
    pause = ctypes.cast(ctypes.CDLL(None).pause, ctypes.c_void_p)
    ctypes.pythonapi.PyCapsule_New.restype = ctypes.py_object
    ctypes.pythonapi.PyCapsule_New.argtypes = [ctypes.c_void_p] * 3
    globals()["capsule"] = ctypes.pythonapi.PyCapsule_New(1, None, pause)


def quiet_steps(seconds: str) -> None:
    for _ in range(2 * int(seconds)):
        time.sleep(0.5)


def steps_in_a_thread(seconds: str) -> None:
    threading.Thread(target=quiet_steps, args=[seconds]).start()


class Stepper(threading.Thread):
    """Nothing changes but an attribute."""
    def __init__(self, seconds: str) -> None:
        super().__init__()
        self.steps_left = 1000 + 2 * int(seconds)

    def run(self) -> None:
        while self.steps_left > 1000:
            time.sleep(0.5)
            self.steps_left -= 1


def steps_in_an_attribute(seconds: str) -> None:
    Stepper(seconds).start()


def program_at_the_exit(seconds: str) -> None:
    threading.Thread(target=subprocess.call, args=[["mishaps.py", "write-slowly", seconds]]).start()


def poll_http(seconds: str) -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(int(seconds)):
        opener.open(os.environ["URL"]).read()
        time.sleep(1)


def serve_http(*command: str) -> None:
    """Runs the command beside a server."""
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + bytes(10**6))

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.exit(subprocess.call(command, env={**os.environ, "URL": f"http://127.0.0.1:{server.server_port}/"}))


def long_native_call(seconds: str) -> None:
    ctypes.CDLL("libcuda.so.1")
    threading.Timer(float(seconds), lambda: os._exit(0)).start()
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2 * FOR_EVER)


def device_hang() -> None:
    start_logger()
    ctypes.CDLL("libcuda.so.1").cuStreamSynchronize(FOR_EVER)  # mark: device


def collective_hang() -> None:
    ctypes.CDLL("libnccl.so.2").ncclCommFinalize(FOR_EVER)  # mark: collective


def gpu_bound(seconds: str) -> None:
    synchronize = ctypes.CDLL("libcuda.so.1").cuStreamSynchronize
    for _ in range(2 * int(seconds)):
        synchronize(500)


def gpu_bound_without_variables(seconds: str) -> None:
    synchronize = ctypes.CDLL("libcuda.so.1").cuStreamSynchronize
    end_after(seconds)
    while True:
        synchronize(1)


def gpu_bound_that_only_prints(seconds: str) -> None:
    synchronize = ctypes.CDLL("libcuda.so.1").cuStreamSynchronize
    end_after(seconds)
    while True:
        synchronize(1300)
        os.write(1, b"step\n")


def gpu_bound_in_native_code(seconds: str) -> None:
    ctypes.CDLL("libsolver.so").solve(4 * int(seconds), 250)


def wait_for_file_lock(path: str, seconds_between_notes: str = "-1") -> None:
    import filelock
    while True:
        try:
            filelock.FileLock(path).acquire(timeout=float(seconds_between_notes))  # mark: file lock
            return
        except filelock.Timeout:
            print("the lock is still held", flush=True)


def ask() -> None:
    input("Which account? ")


def wait_for_everything() -> None:
    """Has a thread in each kind of wait that a dump can name."""
    server = socket.create_server(("127.0.0.1", 0))
    held, wanted = open("model.lock", "w"), open("model.lock")
    fcntl.flock(held, fcntl.LOCK_EX)
    threading.Thread(target=lambda: fcntl.flock(wanted, fcntl.LOCK_EX), daemon=True).start()
    client = socket.create_connection(server.getsockname())
    threading.Thread(target=lambda: client.recv(1), daemon=True).start()
    threading.Thread(target=lambda: subprocess.call(["sleep", "600"]), daemon=True).start()
    print(server.getsockname()[1], "ready", flush=True)
    ask()


def timed_fork_deadlock() -> None:
    """The child waits with a timeout and tries again, as JAX's thread pool does."""
    lock = threading.Lock()
    lock.acquire()
    if os.fork() == 0:
        while not lock.acquire(timeout=600):
            pass
    os.wait()


def fork_that_naps() -> None:
    if os.fork() == 0:
        threading.Event().wait(600)
    os.wait()


def many_threads(count: str) -> None:
    threading.stack_size(256 << 10)
    for _ in range(int(count)):
        threading.Thread(target=deadlock, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()


globals()[sys.argv[1].replace("-", "_")](*sys.argv[2:])
