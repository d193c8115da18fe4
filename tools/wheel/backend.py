"""The build backend (PEP 517) through which pip and uv install a checkout or a git URL."""
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from pack import metadata

WITHOUT_ROOT = ("Without root, run `make wheel` on any Debian machine and install that wheel here.\n"
                "It runs on any Linux, and needs nothing else.")


class UnsupportedOperation(Exception):
    """Front ends know this name."""


def missing_packages(wanted: "list[str]") -> "list[str]":
    # pkg-config is also provided by pkgconf.
    fields = "${db:Status-Status} ${Package} ${Provides}\n"
    listing = subprocess.check_output(["dpkg-query", "--show", "-f", fields], text=True)
    installed = {name for line in listing.splitlines() if line.startswith("installed ")
                 for name in line.replace(",", " ").split()}
    return [package for package in wanted if package not in installed]


def check_packages() -> None:
    wanted = Path("tools/build-packages").read_text().split()
    if not shutil.which("dpkg-query"):
        sys.exit("trainbox's wheel is built from Debian's or Ubuntu's packages, and there is no dpkg here.\n"
                 f"Install your distribution's equivalents of: {' '.join(wanted)}\n"
                 f"Then run `make install PREFIX=$VIRTUAL_ENV` in a clone.\n{WITHOUT_ROOT}")
    missing = missing_packages(wanted)
    if missing:
        sys.exit("trainbox is a C program, and some packages that it is built from are missing:\n"
                 f"    sudo apt install {' '.join(missing)}\n{WITHOUT_ROOT}")


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: object = None) -> str:
    """Without this, uv compiles everything once just to learn the version."""
    version = Path("VERSION").read_text().strip()
    folder = Path(metadata_directory, f"trainbox-{version}.dist-info")
    folder.mkdir()
    (folder / "METADATA").write_bytes(metadata(version))
    return folder.name


def build_wheel(wheel_directory: str, config_settings: object = None,
                metadata_directory: object = None) -> str:
    check_packages()
    with tempfile.TemporaryDirectory() as build:
        # An active conda environment brings its own compiler and flags, which know nothing of those packages.
        environment = {"PATH": os.defpath, "TMPDIR": build}
        command = ["make", f"-j{len(os.sched_getaffinity(0))}", "wheel", f"BUILD={build}", "WHEELS=$(NATIVE)",
                   f"PYTHON={shlex.quote(sys.executable)}", "CFLAGS=-O2"]
        if subprocess.call(command, env=environment) != 0:
            sys.exit("trainbox did not build. docs/installing.md lists the versions that it needs.")
        (wheel,) = Path(build, "wheels").iterdir()
        shutil.copy(wheel, wheel_directory)
        return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("trainbox has no source distribution: install its git URL, or a wheel")
