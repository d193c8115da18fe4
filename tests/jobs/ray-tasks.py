#!/usr/bin/env python3
"""Starts a local Ray cluster with a 300 MiB object store, and has its workers read 100 MiB from that."""
import os
import zlib


def keep_ray_local() -> None:
    """By default Ray looks for a route to a public DNS server. And without a cluster file in its home it
    asks the clouds' metadata services where it is, even with usage statistics off."""
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", HOME=os.getcwd())
    with open("ray_bootstrap_config.yaml", "w") as cluster:
        cluster.write("provider: {type: local}\n")


def checksum(data: bytes) -> int:
    return zlib.crc32(data)


def object_store() -> str:
    """Ray falls back on a file in its temporary folder where /dev/shm is too small."""
    with open("/proc/self/maps") as maps:
        names = [line.split(maxsplit=5)[-1] for line in maps if "plasma" in line]
    return "shared memory" if names[0].startswith(("/dev/shm/", "/memfd:")) else "a file"


def main() -> None:
    keep_ray_local()
    import ray

    ray.init(num_cpus=1, object_store_memory=300 << 20, include_dashboard=False)
    data = os.urandom(1 << 20) * 100
    stored = ray.put(data)
    results = ray.get([ray.remote(checksum).remote(stored) for _ in range(4)])
    assert results == [checksum(data)] * 4, "an object arrived damaged"
    print(f"ran {len(results)} tasks on an object in {object_store()}")


if __name__ == "__main__":
    main()
