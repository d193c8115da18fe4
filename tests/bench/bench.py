#!/usr/bin/env python3
"""Runs each case beside its peer. Usage, as root on a quiet machine: make bench [CASES='launch init']"""
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable

from measure import (compare, launch_time, own_cost, python_start, rate, start_sleepers, stop_sleepers,
                     teardown_time)
from slow_jobs import accuracy, advice, jpegs, sampling, top
from soak import soak

PAIRS = int(os.environ.get("PAIRS", "5"))
PYTHONS = {"Debian's PyTorch": "/usr/bin/python3",
           "current PyTorch": os.environ["TEST_TOOLS"] + "/torch/bin/python"}
BOX = "trainbox run -q"
BROKER = f"as-level unprivileged {BOX} --shm 15g"
LIMITS = "--memory 2g --pids-limit 1000"
BWRAP = ("bwrap --dev-bind / / --unshare-pid --unshare-ipc --proc /proc --size 1073741824 --tmpfs /dev/shm "
         "/bin/true")


def job(name: str, python: str = "/usr/bin/python3") -> str:
    return f"{python} {os.environ['STAGE']}/bin/workload.py {name}"


def compare_rates(title: str, ours: str, peer: str, command: str, pairs: int = PAIRS) -> None:
    compare(title, f"{ours} {command}", f"{peer} {command}", rate, pairs, "a second")


def loader() -> None:
    for version, python in PYTHONS.items():
        command = job("large-batches", python)
        compare_rates(f"DataLoader, {version}: bare", f"{BOX} --shm 15g", "", command)
        compare_rates("  with --profile pytorch: bare", f"{BOX} --shm 15g --profile pytorch", "", command)
    compare_rates("  docker run --shm-size 15g", f"{BOX} --shm 15g", "in-docker --shm-size 15g --", command)
    compare_rates("  through the broker: a tmpfs without huge pages", BROKER, f"{BOX} --shm 15g --thp off",
                  command)


def convnet() -> None:
    profile = f"{BOX} --profile pytorch"
    added = set(os.popen(f"{profile} env").read().splitlines()) - set(os.popen("env").read().splitlines())
    for version, python in PYTHONS.items():
        compare_rates(f"Convolutional net, {version}: bare", profile, "", job("convnet", python))
    by_hand = "env " + " ".join(added)
    compare_rates("  the same variables set by hand", profile, by_hand, job("convnet", python), 3 * PAIRS)
    compare_rates("  those against themselves, for the noise", by_hand, by_hand, job("convnet", python),
                  3 * PAIRS)


def threads() -> None:
    compare_rates("--cpus 1 --threads auto: threads left alone", f"{BOX} --cpus 1 --threads auto",
                  f"{BOX} --cpus 1", job("convnet", PYTHONS["current PyTorch"]))


def overhead() -> None:
    for index in range(100_000):
        folder = Path("files", str(index // 1000))
        folder.mkdir(parents=True, exist_ok=True)
        (folder / str(index)).write_bytes(bytes(1000))
    os.sync()
    for name, pairs in (("small-batches", PAIRS), ("small-files", 3 * PAIRS), ("system-calls", 3 * PAIRS)):
        compare_rates(f"{name} with seccomp: bare", f"{BOX} --shm 15g", "", job(name), pairs)
        compare_rates(f"{name} with the broker: bare", BROKER, "as-level unprivileged", job(name), pairs)


def compare_launches(title: str, ours: str, peer: str, pairs: int = 300) -> None:
    compare(f"{title}, back to back", ours, peer, launch_time(0), pairs, "ms")
    compare(f"{title}, after 150 ms idle", ours, peer, launch_time(0.15), max(pairs // 6, 10), "ms")


def write_bundle() -> None:
    """An OCI bundle that asks for what `trainbox run --shm 1g` with LIMITS does, without seccomp."""
    root = Path("bundle/rootfs")
    root.mkdir(parents=True)
    for folder in ("bin", "lib", "lib64"):
        (root / folder).symlink_to(f"usr/{folder}")
    Path("bundle/config.json").write_text(json.dumps({
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs"},
        "process": {"args": ["/bin/true"], "cwd": "/", "user": {"uid": 0, "gid": 0}},
        "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
                   {"destination": "/dev", "type": "tmpfs", "source": "dev"},
                   {"destination": "/dev/shm", "type": "tmpfs", "source": "shm", "options": ["size=1g"]},
                   {"destination": "/usr", "type": "bind", "source": "/usr", "options": ["rbind", "ro"]}],
        "linux": {"namespaces": [{"type": name} for name in ("mount", "pid", "ipc")],
                  "cgroupsPath": f"bench-{os.getpid()}",  # relative: beneath the caller's own
                  "resources": {"memory": {"limit": 2 << 30}, "pids": {"limit": 1000}}}}))


def fill_history(runs: int = 1000) -> None:
    """Copies of a real record, grown to the longest timeline and a long verdict, as after days of work."""
    folder = Path(os.environ["XDG_STATE_HOME"], "trainbox")
    subprocess.run([*BOX.split(), "--report", "long.json", "sleep", "0.2"], check=True)
    record = json.loads(Path("long.json").read_text())
    record["timeline"] = [record["timeline"][-1] | {"time": 300.0 * index} for index in range(1024)]
    points = [{"time": 300.0 * index, "memory": 70 << 30, "busy": 0.93} for index in range(1024)]
    record["gpus"] = [{"index": 0, "timeline": points}]
    record["evidence"] = ["  |   /env/torch/distributed/distributed_c10d.py:4976 in barrier"] * 40
    for old in folder.glob("*.json"):
        old.unlink()
    for index in range(runs):
        record["id"] = f"{index:012x}"
        (folder / f"{index:013}-{record['id']}.json").write_text(json.dumps(record) + "\n")
    os.sync()


def history() -> None:
    fill_history()
    for command in ("trainbox ps -a", "trainbox ps -a --json"):
        times = []
        for _ in range(30):
            started = time.perf_counter()
            output = subprocess.check_output(command.split(), text=True)
            times.append((time.perf_counter() - started) * 1000)
        runs = len(json.loads(output)) if "--json" in command else len(output.splitlines()) - 1
        print(f"{command} with {runs} runs: median {statistics.median(times):.0f} ms, "
              f"slowest {max(times):.0f} ms")


def launch() -> None:
    write_bundle()
    fill_history()
    for binary in ("trainbox", "trainbox-static"):
        compare_launches(f"Launch of {binary}: bwrap", f"{binary} run --shm 1g /bin/true", BWRAP)
    compare_launches("With the history: --history off", "trainbox run --shm 1g /bin/true",
                     "trainbox run --shm 1g --history off /bin/true")
    limited = f"trainbox run --shm 1g {LIMITS} /bin/true"
    compare_launches("With limits: bwrap", limited, BWRAP)
    compare_launches("With limits: runc", limited, "runc --root state run -b bundle bench", 60)


def crun() -> None:
    """crun refuses hybrid cgroups, so this runs again in the guest."""
    if not Path("/sys/fs/cgroup/cgroup.controllers").exists():
        if os.system(f"guest {Path(__file__).resolve()} crun") != 0:
            raise RuntimeError("the guest failed")
        return
    os.chdir("/tmp")
    write_bundle()
    compare_launches("With limits: crun", f"{BOX} --shm 1g {LIMITS} /bin/true",
                     "crun --root state run -b bundle bench", 30)


def init() -> None:
    compare_launches("trainbox init: tini", "trainbox init /bin/true", "tini -s /bin/true")
    compare_launches("trainbox-static init: tini-static", "trainbox-static init /bin/true",
                     "tini-static -s /bin/true")


def errors() -> None:
    for version in ("3.9", "3.14"):
        # Python sets up its syntax trees for the hook, or else for ast, which NumPy and PyTorch import.
        for code in ("pass", "import ast, threading"):
            python = f"{os.environ['TEST_TOOLS']}/python{version}/bin/python3 -c '{code}'"
            compare(f"Python {version} -c '{code}', hook: none", "on", "off",
                    lambda hook: python_start(f"{BOX} --python-hook {hook}", python, 10), 40, "ms")
    # Each job makes its log that large at once, as a hole, and then writes to it.
    box = f"{os.environ['STAGE']}/bin/{BOX}"
    failing = f"sh -c '{box} sh -c \"truncate -s %s log; python3 -c 1/0\" 2>>log; [ $? = 1 ] && rm log'"
    compare("A failure after a log of 10 GB: of 1 kB", failing % "10G", failing % "1K", launch_time(0), 50,
            "ms")


def watch(seconds: int = 60) -> None:
    jobs = {count: start_sleepers(f"{BOX} --stop-timeout 0 sleepers {count}") for count in (100, 1000)}
    time.sleep(15)
    before = {count: own_cost(running.pid) for count, running in jobs.items()}
    time.sleep(seconds)
    for count, running in jobs.items():
        cpu, memory = own_cost(running.pid)
        print(f"Watching {count} processes: {(cpu - before[count][0]) / seconds:.3%} of a core, "
              f"{before[count][1]:.2f} then {memory:.2f} MiB")
        stop_sleepers(running)


def files(seconds: int = 20) -> None:
    Path("hoard.py").write_text("import os, resource, select\n"
                                "resource.setrlimit(resource.RLIMIT_NOFILE, (20_000, 20_000))\n"
                                "files = [os.open('hoard.py', os.O_RDONLY) for _ in range(19_000)]\n"
                                "print('ready', flush=True)\n"
                                "for step in range(10**9):\n"
                                "    if select.select([0], [], [], 0.01)[0]:\n"
                                "        break\n")
    for stall in ("500ms", "1s", "10s", "10m"):
        running = start_sleepers(f"{BOX} --stall {stall} python3 hoard.py")
        time.sleep(3)
        before = own_cost(running.pid)[0]
        time.sleep(seconds)
        share = (own_cost(running.pid)[0] - before) / seconds
        print(f"Watching 19,000 open files under --stall {stall}: {share:.2%} of a core")
        stop_sleepers(running)


def ranks(seconds: int = 180) -> None:
    tools = os.environ["TEST_TOOLS"] + "/torch/bin"
    command = f"{tools}/torchrun --standalone --nproc-per-node 8 --no-python {job('rank', tools + '/python')}"
    compare_rates("8 ranks with 16 workers: bare", BOX, "", f"sh -c '{command} 2>/dev/null | tail -n 1'")
    with subprocess.Popen(f"exec env STEPS=10000000 {BOX} {command} >/dev/null 2>&1", shell=True) as box:
        time.sleep(60)
        before = own_cost(box.pid)[0]
        time.sleep(seconds)
        print(f"Watching them: {(own_cost(box.pid)[0] - before) / seconds:.3%} of a core")
        box.terminate()


def gpus(seconds: int = 60) -> None:
    """The real nvidia-smi over the mock driver, which answers more cheaply than a real one."""
    os.environ["SCRATCH"] = os.getcwd()
    steps = " ".join(f"use={gpu}" for gpu in range(8))
    job = start_sleepers(f"with-gpus 8 {BOX} gpu-job {steps} say=ready wait")

    def spent() -> tuple[float, int]:
        """CPU seconds, those of ended children included, and how often nvidia-smi has run."""
        after_name = Path(f"/proc/{job.pid}/stat").read_text().rpartition(")")[2].split()
        children = (int(after_name[13]) + int(after_name[14])) / os.sysconf("SC_CLK_TCK")
        return own_cost(job.pid)[0] + children, len(Path("gpus/starts").read_text().split())

    time.sleep(15)
    before = spent()
    time.sleep(seconds)
    after = spent()
    print(f"Watching a job on 8 GPUs: {(after[0] - before[0]) / seconds:.3%} of a core, "
          f"with {after[1] - before[1]} runs of nvidia-smi")
    stop_sleepers(job)


def teardown() -> None:
    for count in (1000, 10_000):
        for flags in ("", "--stop-timeout 0"):
            compare(f"Teardown of {count} {flags}: tini as PID 1", f"{BOX} {flags} sleepers {count}",
                    f"unshare -pf tini sleepers {count}", teardown_time, PAIRS, "ms")


def chain() -> None:
    compare("Teardown of 300 nested: side by side", f"{BOX} sleepers 300 nested", f"{BOX} sleepers 300",
            teardown_time, PAIRS, "ms")


CASES: list[Callable[[], None]] = [loader, convnet, threads, overhead, launch, history, crun, init, errors,
                                   watch, files, ranks, gpus, teardown, chain, jpegs, accuracy, advice,
                                   sampling, top]


def main() -> None:
    by_name = {case.__name__: case for case in [*CASES, soak]}
    if os.geteuid() != 0 or not set(sys.argv[1:]) <= by_name.keys():
        sys.exit(f"{__doc__}\nThe cases are: {' '.join(by_name)}")
    os.chdir(os.environ["STAGE"] + "/scratch")
    thp = Path("/sys/kernel/mm/transparent_hugepage")
    print(f"Linux {os.uname().release}, {os.cpu_count()} CPUs, THP", (thp / "enabled").read_text().strip())
    print("Each line: trainbox / its peer, as the median of the pairs (first to third quartile)", flush=True)
    for name in sys.argv[1:] or [case.__name__ for case in CASES]:  # the soak only if it is named
        by_name[name]()


if __name__ == "__main__":
    main()
