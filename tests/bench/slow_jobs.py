"""Cases for the split of a job's time: how right it is, what its advice gains, and what it costs."""
import json
import os
import re
import resource
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

from measure import Sample, compare, own_cost

PAIRS = int(os.environ.get("PAIRS", "5"))
TOOLS = os.environ["TEST_TOOLS"] + "/torch/bin"
SLOW = f"{os.environ['STAGE']}/bin/slow.py"
PYTHON = f"{TOOLS}/python {SLOW}"
BOX = "trainbox run -q"


def torchrun(ranks: int) -> str:
    return f"{TOOLS}/torchrun --standalone --nproc-per-node {ranks} {SLOW}"


def run(command: str) -> tuple[float, float]:
    """The steps a second and the share of waiting that a job of slow.py measured itself."""
    output = subprocess.run(command, shell=True, capture_output=True, text=True).stdout
    steps, waited = re.findall(r"^([\d.]+) ([\d.e-]+)$", output, re.MULTILINE)[0]
    return float(steps), float(waited)


def steps(command: str) -> Sample:
    return Sample(run(command)[0])


def report() -> Any:
    return json.loads(Path("report.json").read_text())


@contextmanager
def training(job: str) -> Iterator[int]:
    """Gives the pid of the box, which is called "bench"."""
    with subprocess.Popen(f"exec {BOX} --name bench {job} 2>/dev/null", shell=True,
                          stdout=subprocess.PIPE) as box:
        assert box.stdout
        box.stdout.readline()
        yield box.pid
        box.terminate()


def top_view() -> Any:
    return json.loads(subprocess.check_output(["trainbox", "top", "bench", "--json"]))


def jpegs() -> None:
    job = f"/usr/bin/python3 {SLOW} jpegs workers=2 batch=64 step=0 seconds=6"
    compare("JPEG pipeline, --shm 15g: bare", f"{BOX} --shm 15g {job}", job, steps, PAIRS, "a second")
    compare("  with --profile pytorch: bare", f"{BOX} --shm 15g --profile pytorch {job}", job, steps, PAIRS,
            "a second")


def accuracy() -> None:
    """Each step takes about 50 ms."""
    for share in (0.05, 0.25, 0.5, 0.75, 0.9):
        step = f"step={50 * (1 - share)}"
        for loading in (f"cpu={50 * share}", "workers=1 wait=50"):
            own = run(f"{BOX} --report report.json {PYTHON} loop {step} {loading} seconds=15")[1]
            ours = report()["time_split"]["data"]
            print(f"Data wait with {loading:18} {ours:.3f}, and by the job's own clock {own:.3f}: "
                  f"{ours - own:+.3f}", flush=True)


# A finding, the flags and the job that should get it, and what is added to either in order to follow it.
# {} is the number or size in the advice.
PLANTED = [
    ("no-workers", "", f"{PYTHON} loop cpu=20 step=12", "", "workers={}"),
    ("too-few-workers", "", f"{PYTHON} loop cpu=40 workers=1", "", "workers={}"),
    ("slow-loading", "", f"{PYTHON} loop cpu=80 workers=2", "", "cpu=20"),
    ("workers-blocked", "", f"{PYTHON} loop wait=80 workers=2", "", "workers={}"),
    ("workers-restart", "", f"{PYTHON} loop workers=2 length=10 start=300", "", "persistent=1"),
    ("shared-memory-faults", "", f"{PYTHON} images workers=2 batch=64 step=0", "--shm {}", ""),
    ("too-many-threads", "--cpus 0.5", f"{PYTHON} matrices", "--threads auto", ""),
    ("straggler", "", f"{torchrun(2)} loop late=1", "", "delay=0"),
    ("saving", "", f"{PYTHON} loop save_every=1", "", "save_every=20"),
]


def advice() -> None:
    for kind, flags, job, more_flags, more_options in PLANTED:
        slow = f"{BOX} {flags} {job} seconds=5"
        with training(f"{flags} {job}"):
            found = top_view()["bottleneck"] or {"kind": None, "change": ""}
        if found["kind"] != kind:
            raise RuntimeError(f"{flags} {job} was told {found}")
        value = re.findall(r"(?:=|--shm )(\d+\w?)", found["change"])[:1]
        followed = f"{BOX} {flags} {more_flags} {job} seconds=5 {more_options}".format(*value)
        title = f"{kind}: {more_flags}{more_options}".format(*value)
        compare(title, followed, slow, steps, PAIRS, "a second")
    # This measures only the gain. The finding is left to the end-to-end test.
    script = "; ".join(f"{BOX} --swap 200m --memory {size}m {SLOW} memory seconds=20" for size in (48, 128))
    words = subprocess.check_output(["guest", "--swap", "sh", "-c", script], text=True).split()
    print(f"swapping: more memory, in an emulated guest, once: {float(words[4]) / float(words[1]):.1f}x")


WATCHED = {"1 trainer and 2 workers": f"{PYTHON} loop workers=2 cpu=10",
           "4 ranks and 8 workers": f"{torchrun(4)} loop workers=2 cpu=5 step=20"}


def sampling(seconds: int = 60) -> None:
    for title, job in WATCHED.items():
        with training(job) as box:
            time.sleep(100)
            before = own_cost(box)[0]
            time.sleep(seconds)
            print(f"Watching {title}: {(own_cost(box)[0] - before) / seconds:.3%} of a core", flush=True)
    job = f"{PYTHON} matrices seconds=15"
    compare("A job that keeps all CPUs busy: bare", f"{BOX} {job}", job, steps, 2 * PAIRS, "a second")


def top(seconds: int = 5) -> None:
    def spent(box: int) -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return own_cost(box)[0] + children.ru_utime + children.ru_stime

    for title, job in WATCHED.items():
        with training(job) as box:
            def cost(command: str) -> Sample:
                before = spent(box)
                subprocess.run(command, shell=True, check=True, stdout=subprocess.DEVNULL)
                return Sample(100 * (spent(box) - before) / seconds)

            time.sleep(30)
            view = top_view()
            peer = (f"{TOOLS}/py-spy record --nonblocking --subprocesses --idle --rate 100 --format raw "
                    f"--output stacks --duration {seconds} --pid {view['processes'][0]['outer_pid']}")
            compare(f"top at {view['samples'] / view['seconds']:.0f} Hz, {title}: py-spy",
                    f"trainbox top bench --for {seconds} --folded stacks", peer, cost, PAIRS, "% of a core")
            compare("  against py-spy without --idle", f"trainbox top bench --for {seconds} --folded stacks",
                    peer.replace(" --idle", ""), cost, PAIRS, "% of a core")
