"""One mixed job for an hour, to see whether trainbox's memory, descriptors or threads grow."""
import os
import subprocess
import time
from pathlib import Path

from measure import own_cost
from slow_jobs import torchrun

# Two ranks whose workers start again every epoch and that save, a holder of a mock GPU, and short Pythons.
JOB = ("gpu-job use=0 take=1000 wait <&3 & "
       f"{torchrun(2)} loop workers=1 length=20 wait=100 step=100 save_every=50 & "
       "while sleep 5; do python3 -c 1/0; done")
VISITS = ["top soak --for 3 --folded stacks", "dump soak", "ps -a", "report soak", "exec soak -- true"]


def soak(minutes: int = 60) -> None:
    os.environ["SCRATCH"] = os.getcwd()
    command = ["with-gpus", "2", "trainbox", "run", "--name", "soak", "--profile", "pytorch", "--shm", "1g",
               "--memory", "4g", "--stall", "1m", "--log", "soak.log", "bash", "-c", f"exec 3<&0; {JOB}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as box:
        for minute in range(1, minutes + 1):
            time.sleep(56)
            seconds, memory = own_cost(box.pid)
            descriptors, threads = (len(os.listdir(f"/proc/{box.pid}/{name}")) for name in ("fd", "task"))
            print(f"Minute {minute}: {memory:.2f} MiB, {descriptors} descriptors, {threads} threads, "
                  f"{seconds:.1f} s of CPU", flush=True)
            for visit in VISITS:
                subprocess.run(["trainbox", *visit.split()], check=True, stdout=subprocess.DEVNULL)
        print("Ranks sampled at the end:", Path("stacks").read_text().count("\nrank "), "stacks")
        box.terminate()
