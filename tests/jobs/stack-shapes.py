#!/usr/bin/env python3
"""Parks threads in stacks of many shapes, says "ready", and then waits for its stdin to end."""
import asyncio
import os
import sys
import threading
import time
from typing import Any, Callable, Iterator, List

gate = threading.Lock()


def park() -> int:
    gate.acquire()
    return 0


def generator() -> Iterator[int]:
    yield 1
    yield park()


def in_generators() -> None:
    def outer() -> Iterator[int]:
        yield from generator()

    sum(number for number in outer())


def in_coroutine() -> None:
    async def step() -> None:
        await asyncio.sleep(0)
        park()

    asyncio.run(step())


class Model:
    """Made often enough for the interpreter to specialise the call."""

    def __init__(self, last: bool) -> None:
        if last:
            park()


def in_constructor() -> None:
    for number in range(200):
        Model(number == 199)


def in_handler() -> None:
    try:
        raise ValueError
    except ValueError:
        max(
            1,
            2,
            park(),
        )


def recursion(depth: int = 20) -> int:
    return recursion(depth - 1) if depth else park()


def compiled(file: str, function: str) -> Callable[[], None]:
    """A function whose call comes after steps too large for one entry of a line table, forwards and back."""
    source = f"def {function}():\n" + "    x = 1\n" * 300 + "    (park() if" + "\n" * 400 + "x else 0)\n"
    scope: Any = {"park": park}
    exec(compile(source, file, "exec"), scope)
    return scope[function]


def is_parked(thread: threading.Thread) -> bool:
    with open(f"/proc/self/task/{thread.native_id}/stat", "rb") as stat:
        return sys._current_frames()[thread.ident or 0].f_code is park.__code__ and b") S " in stat.read()


def stack_text(thread: threading.Thread) -> str:
    frame: Any = sys._current_frames()[thread.ident or 0]
    lines: List[str] = []
    while frame:
        lines.append(f"{frame.f_code.co_filename}:{frame.f_lineno} in {frame.f_code.co_name}")
        frame = frame.f_back
    return " < ".join(lines)


def main() -> None:
    gate.acquire()
    targets = [in_generators, in_coroutine, in_constructor, in_handler, recursion,
               compiled("/café.py", "über"), compiled("/训练.py", "步骤"), compiled("/🚂.py", "train")]
    threads = [threading.Thread(target=target, daemon=True) for target in targets]
    for thread in threads:
        thread.start()
    while not all(is_parked(thread) for thread in threads):
        time.sleep(0.01)
    with open("own-stacks", "w", encoding="utf-8") as file:
        file.writelines(stack_text(thread) + "\n" for thread in threads)
    os.write(1, b"ready\n")
    os.read(0, 1)


main()
