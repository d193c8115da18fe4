#!/usr/bin/env python3
"""Usage: mishaps.py SCENE [NUMBER...]
Small jobs that go wrong in one way each, and healthy ones that look as if they might. Sizes are in MiB."""
import mmap
import os
import signal
import sys
import time
from typing import Callable, NoReturn

MIB = 1 << 20
kept: list[object] = []
scenes: dict[str, Callable[..., None]] = {}


def scene(function: Callable[..., None]) -> Callable[..., None]:
    scenes[function.__name__.replace("_", "-")] = function
    return function


def say(line: object) -> None:
    os.write(1, f"{line}\n".encode())


def rest() -> NoReturn:
    while True:
        signal.pause()


def in_child(work: Callable[[], None]) -> int:
    pid = os.fork()
    if pid == 0:
        work()
        os._exit(0)
    return pid


def paced(steps: int, per_second: int, step: Callable[[], object]) -> None:
    start = time.monotonic()
    for done in range(1, steps + 1):
        step()
        time.sleep(max(0.0, start + done / per_second - time.monotonic()))


def keep(size: int) -> None:
    kept.append(bytearray(b"x") * (size * MIB))


def segment(size: int) -> int:
    path = f"/dev/shm/mishap-{os.getpid()}"
    fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW)
    os.ftruncate(fd, size * MIB)
    return fd


def touch(pages: "mmap.mmap | bytearray") -> None:
    for offset in range(0, len(pages), mmap.PAGESIZE):
        pages[offset] = 1


@scene
def leak(per_second: int) -> None:
    """Keeps something from every step, and saves a checkpoint on SIGUSR1."""
    signal.signal(signal.SIGUSR1, lambda *_: say("checkpoint"))
    paced(1024, per_second, lambda: keep(1))


@scene
def count_leak(per_second: int) -> None:
    paced(400, per_second, lambda: (keep(1), say("kept")))


@scene
def map_staged() -> None:
    with open("/dev/shm/staged", "rb") as file:
        pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    assert pages.find(b"?") == -1
    time.sleep(2.5)


@scene
def leak_into_files(per_second: int) -> None:
    def step() -> None:
        with open(f"/dev/shm/batch-{time.monotonic_ns()}", "wb") as file:
            file.write(b"x" * MIB)
    paced(1024, per_second, step)


@scene
def leak_into_segments(per_second: int) -> None:
    """Segments that are open, but neither named nor mapped."""
    def step() -> None:
        os.posix_fallocate(segment(1), 0, MIB)
        os.unlink(f"/dev/shm/mishap-{os.getpid()}")
    paced(1024, per_second, step)


@scene
def spike(size: int) -> None:
    time.sleep(1.2)
    keep(size)


@scene
def unshare(size: int) -> None:
    """Four forked workers each write, little by little, to the pages that they share."""
    data = bytearray(b"x") * (size * MIB)

    def work() -> None:
        time.sleep(1)
        for start in range(0, len(data), MIB):
            data[start:start + MIB] = bytes(MIB)
            time.sleep(3 / size)
        rest()
    for _ in range(4):
        in_child(work)
    os.wait()
    sys.exit(1)


@scene
def share(size: int) -> None:
    """Eight workers, forked anew each epoch, read what their parent loaded, half of it in shared memory."""
    data = bytearray(b"x") * (size * MIB // 2)
    shared = mmap.mmap(-1, size * MIB // 2)
    touch(shared)

    def work() -> None:
        assert data.find(b"?") == shared.find(b"?") == -1
        time.sleep(0.1)
    deadline = time.monotonic() + 2
    while time.monotonic() < deadline:
        for pid in [in_child(work) for _ in range(8)]:
            assert os.waitpid(pid, 0)[1] == 0
    say("done")


@scene
def slow_vfork(size: int) -> None:
    """The child of posix_spawn() shares its parent's memory until its exec, which here waits for a pipe."""
    os.mkfifo("gate")
    in_child(lambda: (time.sleep(2), open("gate", "w").close())[1])
    keep(size)
    os.waitpid(os.posix_spawn("/bin/true", ["true"], {},
                              file_actions=[(os.POSIX_SPAWN_OPEN, 0, "gate", os.O_RDONLY, 0)]), 0)
    say("done")


def be_killed_alone(size: int) -> None:
    """A victim's heap stays charged while anyone reads its stack, and the kernel may kill again meanwhile
    (see docs/running.md). A file is freed regardless, so this one leaves room for the survivors. Its
    descriptor is high because the highest is released first, before any pipe can wake them."""
    low = os.memfd_create("reserve")
    os.posix_fallocate(os.dup2(low, 100), 0, 12 * MIB)
    os.close(low)
    keep(size)


@scene
def lose_pool_worker(size: int) -> None:
    import multiprocessing
    with multiprocessing.get_context("fork").Pool(2) as pool:
        time.sleep(0.5)
        pool.map(be_killed_alone, [size])


@scene
def lose_worker(size: int, status: int) -> None:
    os.waitpid(in_child(lambda: be_killed_alone(size)), 0)
    sys.exit(status)


@scene
def level_off(size: int, seconds: int) -> None:
    """Loads a model, then trains with what it has."""
    signal.signal(signal.SIGUSR1, lambda *_: say("checkpoint"))
    paced(size, size // seconds, lambda: keep(1))
    paced(20, 10, lambda: sum(range(200000)))
    say("done")


@scene
def read_data_set(size: int, seconds: int) -> None:
    """Reads a file of holes at an even pace, which fills the page cache as any other would."""
    with open("data-set", "wb+") as file:
        file.truncate(size * MIB)
        paced(size, size // seconds, lambda: file.read(MIB))
    say("done")


@scene
def download() -> None:
    """recv() from a server outside the job, on the socket that it was given as descriptor 3."""
    import socket
    connection = socket.socket(fileno=3)
    while connection.recv(100):
        pass
    say("done")


@scene
def serve_slowly(seconds: int) -> None:
    """Not a job: runs the command that follows, with descriptor 3 connected to a server that trickles."""
    import socket
    os.open("/dev/null", os.O_RDONLY)
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = socket.create_connection(server.getsockname())
        connection = server.accept()[0]
    os.dup2(client.fileno(), 3)
    pid = os.posix_spawnp(sys.argv[3], sys.argv[3:], os.environ)
    paced(seconds * 3, 3, lambda: connection.send(b"x"))
    connection.close()
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


@scene
def write_slowly(seconds: int) -> None:
    for _ in range(seconds * 3):
        say("x")
        time.sleep(1 / 3)


@scene
def compute(seconds: int) -> None:
    paced(seconds * 10, 10, lambda: sum(range(1000000)))


@scene
def fill_shm(size: int) -> None:
    """As PyTorch 1.13 does: the segment has no name, and goes with the process that dies of SIGBUS."""
    time.sleep(0.3)
    keep(50)
    pages = mmap.mmap(segment(size), size * MIB)
    os.unlink(f"/dev/shm/mishap-{os.getpid()}")
    touch(pages)


@scene
def fill_shm_in_worker(size: int) -> None:
    os.waitpid(in_child(lambda: fill_shm(size)), 0)
    sys.exit(1)


@scene
def reserve_shm(size: int, then_hang: int) -> None:
    """As current PyTorch does: the call fails, and the space is free again at once."""
    try:
        os.posix_fallocate(segment(size), 0, size * MIB)
    except OSError:
        rest() if then_hang else sys.exit(1)


@scene
def collate() -> None:
    """With a collate function of its own, current PyTorch hangs when /dev/shm is full."""
    import torch
    for _ in torch.utils.data.DataLoader(range(4), num_workers=1, multiprocessing_context="fork",
                                         collate_fn=lambda _: torch.ones(20 * MIB)):
        say("batch")


@scene
def truncated_mapping() -> None:
    fd = segment(1)
    pages = mmap.mmap(fd, MIB)
    os.ftruncate(fd, 0)
    touch(pages)


@scene
def leak_descriptors(per_second: int) -> None:
    try:
        paced(100000, per_second, lambda: os.open("/dev/null", os.O_RDONLY))
    except OSError:
        time.sleep(0.3)
        raise


@scene
def threads(count: int, seconds: int) -> None:
    import hashlib
    import threading
    deadline = time.monotonic() + seconds

    def work() -> None:
        while time.monotonic() < deadline:
            hashlib.sha256(bytes(MIB))
    for _ in range(count):
        threading.Thread(target=work, daemon=True).start()
    time.sleep(seconds)


@scene
def forks(count: int) -> None:
    for _ in range(count):
        in_child(lambda: time.sleep(1.5))
    for _ in range(count):
        os.wait()


@scene
def hang(epochs: int) -> None:
    """Makes workers each epoch and never closes them, until one is forked while a thread holds a lock."""
    import threading
    lock = threading.Lock()
    for _ in range(epochs):
        in_child(rest)
        say("epoch")
        time.sleep(0.1)
    threading.Thread(target=lambda: (lock.acquire(), rest()), daemon=True).start()
    while not lock.locked():
        time.sleep(0.01)

    def work() -> None:
        lock.acquire()  # the deadlock
    os.waitpid(in_child(work), 0)


@scene
def spin(beats: int) -> None:
    """Hangs as NCCL does, with the CPU busy, after some heartbeats."""
    os.mkdir("logs")
    paced(beats, 4, lambda: open("logs/beat", "w").close())
    open("last-beat", "w").close()
    while True:
        sum(range(100000))
        time.sleep(0.01)


@scene
def resume(epochs: int, seed: int) -> None:
    """Goes on from its checkpoint, and hangs at a random epoch of each of its first two attempts."""
    import random
    attempt = int(os.environ["TRAINBOX_ATTEMPT"])
    first = os.path.getsize("checkpoint") if os.path.exists("checkpoint") else 0
    unlucky = first + random.Random(seed + attempt).randrange(1, epochs // 2) if attempt <= 2 else None
    for epoch in range(first, epochs):
        if epoch == unlucky:
            hang(0)
        say(f"epoch {epoch}")
        with open("checkpoint", "a") as file:
            file.write("x")


if __name__ == "__main__":
    scenes[sys.argv[1]](*(int(word) for word in sys.argv[2:4] if word.isdigit()))
