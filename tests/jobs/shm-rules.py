#!/usr/bin/env python3
"""Checks the rules of files on segments in /dev/shm. They hold on a real tmpfs too. Needs an ordinary user.
Prints how many of the segments were memfds."""
import ctypes
import errno
import fcntl
import os
import resource
import stat
import time
from typing import Any, Callable, Optional

NEW = os.O_RDWR | os.O_CREAT | os.O_EXCL
libc = ctypes.CDLL(None, use_errno=True)
made: list[bool] = []


def shm_open(name: str, flags: int, mode: int = 0o600) -> int:
    return os.open(f"/dev/shm/{name}", flags | os.O_NOFOLLOW, mode)


def is_memfd(fd: int) -> bool:
    return os.readlink(f"/proc/self/fd/{fd}").startswith("/memfd:")


def make(name: str, content: bytes = b"", mode: int = 0o600) -> int:
    fd = shm_open(name, NEW, mode)
    os.write(fd, content)
    made.append(is_memfd(fd))
    return fd


def content(name: str) -> bytes:
    return os.read(shm_open(name, os.O_RDONLY), 100)


def error_of(call: Callable[..., Any], *args: Any) -> Optional[int]:
    try:
        call(*args)
    except OSError as error:
        return error.errno
    return None


def check_flags() -> None:
    assert error_of(shm_open, "a", os.O_RDWR) == errno.ENOENT
    make("a", b"first")
    assert error_of(shm_open, "a", NEW) == errno.EEXIST
    assert os.read(shm_open("a", os.O_RDWR | os.O_CREAT), 100) == b"first"
    assert error_of(os.write, shm_open("a", os.O_RDONLY), b"x") == errno.EBADF
    assert error_of(os.write, shm_open("read-only", os.O_RDONLY | os.O_CREAT), b"x") == errno.EBADF
    os.write(shm_open("a", os.O_WRONLY | os.O_APPEND), b"+")
    assert content("a") == b"first+"
    shm_open("a", os.O_RDWR | os.O_TRUNC)
    assert content("a") == b""
    assert not os.get_inheritable(shm_open("a", os.O_RDWR))
    assert os.get_inheritable(libc.open(b"/dev/shm/a", os.O_RDWR | os.O_NOFOLLOW))


def check_modes() -> None:
    os.umask(0o027)
    status = os.fstat(make("masked", mode=0o666))
    assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (0o640, os.getuid(), os.getgid())
    make("protected", b"written by its maker", 0o400)
    assert error_of(shm_open, "protected", os.O_RDWR) == errno.EACCES
    assert content("protected") == b"written by its maker"


def check_a_name_used_again() -> None:
    old = make("again", b"old")
    os.unlink("/dev/shm/again")
    make("again", b"new")
    assert (os.pread(old, 10, 0), content("again")) == (b"old", b"new")


def check_links_and_renames() -> None:
    os.mkdir("/dev/shm/folder")
    for name in ("linked", "renamed", "replaced", "filed"):
        os.close(make(name, name.encode()))
    os.link("/dev/shm/linked", "/dev/shm/second-name")
    os.unlink("/dev/shm/linked")
    os.rename("/dev/shm/renamed", "/dev/shm/replaced")
    os.rename("/dev/shm/filed", "/dev/shm/folder/filed")
    for number in range(50):  # would take the place of a segment that was freed by mistake
        os.close(make(f"later-{number}", b"later"))
    assert (content("second-name"), content("replaced")) == (b"linked", b"renamed")
    assert open("/dev/shm/folder/filed", "rb").read() == b"filed"


def check_paths() -> None:
    shm, dev = os.open("/dev/shm", os.O_RDONLY), os.open("/dev", os.O_RDONLY)
    os.chdir("/dev/shm/folder")
    for number, (folder, prefix) in enumerate([(shm, ""), (shm, "./"), (dev, "shm/"), (None, "../"),
                                               (dev, "//dev/../dev/shm//"), (shm, "folder/../")]):
        fd = os.open(f"{prefix}path-{number}", NEW, 0o600, dir_fd=folder)
        made.append(is_memfd(fd))
        assert os.path.samestat(os.fstat(fd), os.stat(f"/dev/shm/path-{number}"))
    assert os.fstatvfs(shm).f_blocks == os.statvfs("..").f_blocks == os.statvfs("/dev/shm/").f_blocks
    os.close(make("n" * 255))
    assert error_of(shm_open, "n" * 256, NEW) == errno.ENAMETOOLONG
    assert libc.open(ctypes.c_void_p(8), NEW, 0o600) == -1 and ctypes.get_errno() == errno.EFAULT
    assert libc.statfs(b"/dev/shm", ctypes.c_void_p(8)) == -1 and ctypes.get_errno() == errno.EFAULT


def check_what_is_left_alone() -> None:
    os.mkdir("/dev/shm/folder/shm")
    for name in ("sem.lock", "folder/file", "folder/shm/file"):
        assert not is_memfd(shm_open(name, NEW))
    with open("/dev/shm/ordinary", "wb") as file:
        file.write(b"ordinary")
    assert content("ordinary") == b"ordinary" and not os.path.islink("/dev/shm/ordinary")
    os.symlink("/etc/passwd", "/dev/shm/symlink")
    assert error_of(shm_open, "symlink", os.O_RDONLY) == errno.ELOOP


def check_locks_end_with_their_holder() -> None:
    first = make("locked")
    fcntl.flock(first, fcntl.LOCK_EX)
    second = shm_open("locked", os.O_RDWR)
    assert error_of(fcntl.flock, second, fcntl.LOCK_EX | fcntl.LOCK_NB) == errno.EAGAIN
    os.close(first)
    fcntl.flock(second, fcntl.LOCK_EX)


def check_free_space() -> None:
    def free() -> int:
        report = os.statvfs("/dev/shm")
        return report.f_bavail * report.f_frsize

    before = free()
    os.close(make("large", bytes(10 << 20)))
    assert before - free() >= 10 << 20
    os.unlink("/dev/shm/large")
    while free() < before:
        time.sleep(0.01)


def check_a_caller_without_descriptors() -> None:
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    assert error_of(shm_open, "no-room", NEW) == errno.EMFILE
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    make("no-room")


if __name__ == "__main__":
    for check in [value for name, value in globals().items() if name.startswith("check_")]:
        check()
    print(f"{sum(made)} of {len(made)} were memfds")
