"""Usage: pack.py VERSION DEBIAN_ARCHITECTURE TREE FOLDER
Packs a release tree as a wheel in FOLDER. Installers copy a wheel's scripts as they are, so `trainbox` is
the binary itself. This uses only the standard library, so that pip can build without a package index."""
import base64
import hashlib
import stat
import sys
import zipfile
from pathlib import Path, PurePath

MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
# A static binary needs no C library. These are the oldest tags that cover both machines.
PLATFORMS = ("manylinux2014", "manylinux_2_17", "musllinux_1_1")
NOTICES = "share/doc/trainbox"


def place_in_wheel(path: PurePath, stem: str) -> str:
    if path.parts[0] == "bin":
        return f"{stem}.data/scripts/{path.name}"
    if path.as_posix().startswith(NOTICES):
        return f"{stem}.dist-info/licenses/{path.relative_to(NOTICES)}"
    return f"{stem}.data/data/{path}"


def lines(*texts: str) -> bytes:
    return "".join(f"{text}\n" for text in texts).encode()


def metadata(version: str) -> bytes:
    return lines("Metadata-Version: 2.4", "Name: trainbox", f"Version: {version}",
                 "Summary: A small launcher for machine-learning jobs on Linux",
                 "License-File: LICENSE", "License-File: NOTICE")


def record_row(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}"


def pack(version: str, architecture: str, tree: Path, folder: Path) -> Path:
    stem = f"trainbox-{version}"
    platforms = [f"{platform}_{MACHINES[architecture]}" for platform in PLATFORMS]
    files = {place_in_wheel(path.relative_to(tree), stem): path.read_bytes()
             for path in sorted(tree.rglob("*")) if path.is_file()}
    files[f"{stem}.dist-info/METADATA"] = metadata(version)
    files[f"{stem}.dist-info/WHEEL"] = lines(
        "Wheel-Version: 1.0", f"Generator: trainbox {version}", "Root-Is-Purelib: false",
        *(f"Tag: py3-none-{platform}" for platform in platforms))
    record = f"{stem}.dist-info/RECORD"
    files[record] = lines(*(record_row(name, content) for name, content in files.items()), f"{record},,")

    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"{stem}-py3-none-{'.'.join(platforms)}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)  # with a fixed date, so that one tree always gives the same wheel
            entry.external_attr = (stat.S_IFREG | (0o755 if ".data/scripts/" in name else 0o644)) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    print(pack(sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4])))
