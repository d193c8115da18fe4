#!/usr/bin/env python3
"""Training jobs with one planted bottleneck each. Usage: slow.py CASE [NAME=NUMBER...]

A job prints "training" after its first step. It ends after `seconds`, or once the file "done" exists. Then it
prints its steps a second, and the share of its time that it measured itself waiting for data.
A sleep stands in for the GPU. While a file "no-NAME" exists, that option is 0."""
import io
import multiprocessing
import os
import signal
import sys
import time
from typing import Any, Callable, Iterable, Iterator

OPTIONS = {name: float(value) for name, value in (word.split("=") for word in sys.argv[2:])}
RANK = int(os.environ.get("RANK", os.environ.get("LOCAL_RANK", "0")))


def option(name: str, default: float) -> float:
    return 0 if os.path.exists(f"no-{name}") else OPTIONS.get(name, default)


class Samples:
    """Each takes `cpu` milliseconds of work and `wait` of sleep."""

    def __len__(self) -> int:
        return int(option("length", 1e6))

    def __getitem__(self, index: int) -> Any:
        import torch

        if option("wait", 0):
            time.sleep(option("wait", 0) / 1000)  # mark: read
        end = time.thread_time() + option("cpu", 0) / 1000
        while time.thread_time() < end:
            sum(range(50000))  # mark: decode
        return {"x": torch.ones(8), "labels": torch.ones(1)}


class Images(Samples):
    def __getitem__(self, index: int) -> Any:
        import torch

        return {"x": torch.ones(8), "image": torch.zeros(1).expand(3, 224, 224)}


class Jpegs(Samples):
    """Decodes, resizes and normalises a photograph's worth of pixels."""

    def __init__(self) -> None:
        import cv2
        import numpy

        cv2.setNumThreads(0)
        coarse = numpy.random.default_rng(1).integers(256, size=(47, 63, 3), dtype=numpy.uint8)
        self.jpeg = cv2.imencode(".jpg", cv2.resize(coarse, (500, 375), interpolation=cv2.INTER_CUBIC))[1]

    def __getitem__(self, index: int) -> Any:
        import cv2
        import torch

        pixels = torch.from_numpy(cv2.resize(cv2.imdecode(self.jpeg, cv2.IMREAD_COLOR), (224, 224)))
        return {"x": torch.ones(8), "image": (pixels.permute(2, 0, 1) / 255 - 0.45) / 0.225}


def start_worker(_: int) -> None:
    time.sleep(option("start", 0) / 1000)


def make_loader(samples: Samples) -> Any:
    import torch

    workers = int(option("workers", 0))
    context = ("fork", "spawn", "forkserver")[int(option("context", 0))]
    return torch.utils.data.DataLoader(samples, batch_size=int(option("batch", 1)), num_workers=workers,
                                       multiprocessing_context=context if workers else None,
                                       worker_init_fn=start_worker,
                                       persistent_workers=bool(option("persistent", 0)))


def make_model() -> Any:
    import torch

    class Model(torch.nn.Linear):
        def forward(self, x: Any, labels: Any = None) -> Any:
            time.sleep(option("step", 10) / 1000)
            if RANK == option("late", -1):
                time.sleep(option("delay", 60) / 1000)  # mark: late
            return {"loss": super().forward(x).sum()}

    return Model(8, 1)


class Clock:
    def __init__(self) -> None:
        self.steps, self.waited, self.started = -1, 0.0, 0.0

    def tick(self) -> None:
        self.steps += 1
        if self.steps == 0:
            self.waited, self.started = 0.0, time.perf_counter()
            print("training", flush=True)
        elapsed = time.perf_counter() - self.started
        if self.steps > 0 and (elapsed > option("seconds", 1e9) or os.path.exists("done")):
            # In one write, since ranks share stdout.
            os.write(1, f"{self.steps / elapsed} {self.waited / elapsed}\n".encode())
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for worker in multiprocessing.active_children():
                worker.kill()
            os._exit(0)  # PyTorch with Gloo can deadlock as Python exits

    def epochs(self, loader: Iterable[Any]) -> Iterator[Any]:
        before = time.perf_counter()
        while True:
            for batch in loader:
                self.waited += time.perf_counter() - before
                yield batch
                self.tick()
                before = time.perf_counter()


def loop(samples: Samples) -> None:
    import torch

    model = make_model()
    if "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(model)
    state = [torch.ones(10) for _ in range(2000)]
    clock = Clock()
    for batch in clock.epochs(make_loader(samples)):
        model(batch["x"])["loss"].backward()
        if option("save_every", 0) and clock.steps % option("save_every", 0) == 0 and RANK == 0:
            torch.save(state, io.BytesIO())  # mark: save


def matrices() -> None:
    import torch

    model, clock = torch.nn.Sequential(*[torch.nn.Linear(128, 128) for _ in range(8)]), Clock()
    while True:
        model(torch.ones(256, 128)).sum().backward()
        clock.tick()


def memory() -> None:
    """Needs no PyTorch, so that it can run in an emulated machine."""
    pages, clock = bytearray(int(option("mib", 64)) << 20), Clock()
    while True:
        pages[::4096] = bytes([clock.steps % 251 + 1]) * (len(pages) // 4096)
        clock.tick()


def lightning() -> None:
    import lightning
    import torch

    class Module(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.model, self.clock = make_model(), Clock()

        def training_step(self, batch: Any) -> Any:
            self.clock.tick()
            return self.model(batch["x"])

        def configure_optimizers(self) -> Any:
            return torch.optim.SGD(self.parameters(), lr=0)

    devices = int(option("devices", 1))
    lightning.Trainer(accelerator="cpu", devices=devices, strategy="ddp" if devices > 1 else "auto",
                      max_epochs=-1, logger=False, enable_checkpointing=False, use_distributed_sampler=False,
                      enable_progress_bar=False).fit(Module(), make_loader(Samples()))


def huggingface() -> None:
    import transformers

    clock = Clock()

    class Ticker(transformers.TrainerCallback):
        def on_step_end(self, *args: Any, **kwargs: Any) -> None:
            clock.tick()

    arguments = transformers.TrainingArguments(
        "checkpoints", use_cpu=True, per_device_train_batch_size=1,
        dataloader_num_workers=int(option("workers", 0)),
        save_strategy="steps" if option("save_every", 0) else "no", save_steps=option("save_every", 1),
        save_total_limit=1, disable_tqdm=True, logging_strategy="no", report_to=[],
        ddp_backend="gloo" if "RANK" in os.environ else None, ddp_find_unused_parameters=False)
    transformers.Trainer(make_model(), arguments, train_dataset=Samples(), callbacks=[Ticker()]).train()


CASES: dict[str, Callable[[], None]] = {
    "loop": lambda: loop(Samples()),
    "images": lambda: loop(Images()),
    "jpegs": lambda: loop(Jpegs()),
    "matrices": matrices,
    "memory": memory,
    "lightning": lightning,
    "huggingface": huggingface,
}

if __name__ == "__main__":
    CASES[sys.argv[1]]()
