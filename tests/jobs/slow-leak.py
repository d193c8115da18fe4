#!/usr/bin/env python3
"""Keeps 40 MiB more each second, for ever."""
import time


def main() -> None:
    kept = []
    while True:
        kept.append(b"x" * (2 << 20))
        time.sleep(0.05)


if __name__ == "__main__":
    main()
