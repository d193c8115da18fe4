"""Taking one measurement of a command, and comparing two commands in interleaved pairs."""
import os
import shlex
import shutil
import statistics
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

MIB = 1 << 20


@dataclass
class Sample:
    value: float
    memory: int = 0
    digest: str = ""


Measure = Callable[[str], Sample]


def fields(path: str) -> dict[str, int]:
    """The lines of a /proc file that are given in kB, as bytes."""
    lines = (line.split() for line in Path(path).read_text().splitlines())
    return {words[0].rstrip(":"): int(words[1]) * 1024 for words in lines if words[-1] == "kB"}


def memory_in_use() -> int:
    """Of the whole machine, which counts shared pages once and sees into containers. So keep it quiet."""
    machine = fields("/proc/meminfo")
    return machine["AnonPages"] + machine["Shmem"] + machine["PageTables"]


def rate(command: str) -> Sample:
    """The rate that a workload prints, and its peak memory."""
    readings = [memory_in_use()]
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            readings.append(memory_in_use())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        value, digest = subprocess.check_output(shlex.split(command), text=True).split()
    finally:
        done.set()
        watcher.join()
    return Sample(float(value), max(readings) - readings[0], digest)


def launch_time(idle_seconds: float) -> Measure:
    def measure(command: str) -> Sample:
        words = shlex.split(command)
        program = shutil.which(words[0]) or words[0]
        variables = {"PATH": "/usr/sbin:/usr/bin", "XDG_STATE_HOME": os.environ["XDG_STATE_HOME"]}
        time.sleep(idle_seconds)
        started = time.perf_counter()
        _, status = os.waitpid(os.posix_spawn(program, words, variables), 0)
        elapsed = time.perf_counter() - started
        if status != 0:
            raise RuntimeError(f"{command}: wait status {status}")
        return Sample(elapsed * 1000)

    return measure


def python_start(box: str, python: str, times: int = 20) -> Sample:
    """CPU time, taken inside one box so that its launch is left out."""
    script = f"TIMEFORMAT='%U %S'; {{ time for _ in {{1..{times}}}; do {python}; done; }} 2>&1"
    user, system = subprocess.check_output([*shlex.split(box), "bash", "-c", script]).split()
    return Sample((float(user) + float(system)) * 1000 / times)


def start_sleepers(command: str) -> "subprocess.Popen[bytes]":
    job = subprocess.Popen(shlex.split(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    if not job.stdout or job.stdout.readline() != b"ready\n":
        raise RuntimeError(f"{command} did not start")
    return job


def stop_sleepers(job: "subprocess.Popen[bytes]") -> None:
    assert job.stdin
    job.stdin.close()
    job.wait()


def teardown_time(command: str) -> Sample:
    job = start_sleepers(command)
    started = time.perf_counter()
    stop_sleepers(job)
    return Sample((time.perf_counter() - started) * 1000)


def own_cost(supervisor: int) -> tuple[float, float]:
    """CPU seconds and private MiB of the supervisor and of init."""
    pids = [str(supervisor), *Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text().split()]
    # This is what clock_getcpuclockid() gives. Unlike schedstat, it counts threads that have ended.
    seconds = sum(time.clock_gettime(~int(pid) << 3 | 2) for pid in pids)
    return seconds, sum(fields(f"/proc/{pid}/smaps_rollup")["Pss_Anon"] for pid in pids) / MIB


def compare(title: str, ours: str, peer: str, measure: Measure, pairs: int, unit: str) -> None:
    """Prints the median of ours / peer. The order alternates, so that drift favours neither."""
    measure(ours), measure(peer)
    samples: list[tuple[Sample, Sample]] = []
    for pair in range(pairs):
        first, second = measure(peer if pair % 2 else ours), measure(ours if pair % 2 else peer)
        samples.append((second, first) if pair % 2 else (first, second))
    low, middle, high = statistics.quantiles([a.value / b.value for a, b in samples], method="inclusive")
    sides = list(zip(*samples))
    values = [statistics.median(sample.value for sample in side) for side in sides]
    line = f"{title:58} {middle:5.2f}x ({low:.2f}-{high:.2f})  {values[0]:.4g} vs {values[1]:.4g} {unit}"
    if samples[0][0].digest:
        memory = [statistics.median(sample.memory for sample in side) / MIB for side in sides]
        same = len({sample.digest for side in sides for sample in side}) == 1
        line += f", peak {memory[0]:.0f} vs {memory[1]:.0f} MiB, results {'identical' if same else 'differ'}"
    print(line, flush=True)
