#!/usr/bin/env python3
"""Usage: compare-stacks.py DUMP [PY_SPY_JSON]
Checks a `trainbox dump` of stack-shapes.py against that job's own view of its threads, and py-spy's."""
import json
import re
import sys
from pathlib import Path
from typing import List


def dumped(text: str) -> List[str]:
    threads = re.split(r"^ *\| 1 other thread: waiting on a lock\n", text, flags=re.MULTILINE)
    return [" < ".join(re.findall(r"^ *\|   (?!\[native)(.*)$", thread, flags=re.MULTILINE))
            for thread in threads]


def spied(text: str) -> List[str]:
    """Leaves out the stub around __init__, which py-spy shows on 3.13 and Python itself does not."""
    return [" < ".join(f"{frame['filename']}:{frame['line']} in {frame['name']}" for frame in thread["frames"]
                       if frame["filename"] != "__init__")
            for thread in json.loads(text)]


def compare(ours: List[str], theirs: List[str], source: str) -> None:
    if sorted(ours) != sorted(theirs):
        sys.exit("\n".join(["only trainbox:", *set(ours) - set(theirs),
                            f"only {source}:", *set(theirs) - set(ours)]))
    print(f"{len(ours)} stacks agree with {source}")


stacks = dumped(Path(sys.argv[1]).read_text(encoding="utf-8"))
compare(stacks[1:], Path("own-stacks").read_text(encoding="utf-8").splitlines(), "Python")
if len(sys.argv) > 2:
    compare(stacks, spied(Path(sys.argv[2]).read_text(encoding="utf-8")), "py-spy")
