"""How much of the machine this process may use. In a container that is less than the system reports."""

import math
import os
import sys
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")


def cpu_quota() -> int | None:
    """The CPU limit of `docker run --cpus` or Kubernetes in whole cores, if there is one."""
    words = _words("cpu.max") or _words("cpu/cpu.cfs_quota_us") + _words("cpu/cpu.cfs_period_us")
    return math.ceil(int(words[0]) / int(words[1])) if len(words) == 2 and words[0].isdigit() else None


def usable_cores() -> int:
    """The cores that this process may run on, or its CPU limit if that is fewer."""
    return min(_cores_in_sight(), cpu_quota() or sys.maxsize)


def fit_threads() -> None:
    """TensorFlow starts a thread for each core in sight, and a quota throttles them all together."""
    if (usable := usable_cores()) < _cores_in_sight():
        for name in ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"):
            os.environ.setdefault(name, str(usable))


def onnx_threads() -> int:
    """`OMP_NUM_THREADS`, or else this process's share of the machine. 0 is one for each physical core."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return int(asked)
    return usable if (usable := usable_cores()) < (os.cpu_count() or 1) else 0


def _cores_in_sight() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def spare_memory() -> float:
    """The bytes that this process may still take, by the machine's, a container's and `ulimit`'s limits."""
    if sys.platform != "linux":
        return math.inf
    import resource

    page = resource.getpagesize()
    mapped, resident, _, _, _, data, _ = (int(n) * page for n in Path("/proc/self/statm").read_text().split())
    groups = _words("memory.max") + _words("memory/memory.limit_in_bytes")
    spare = [
        size - resident
        for size in (os.sysconf("SC_PHYS_PAGES") * page, *map(int, filter(str.isdigit, groups)))
    ]
    for kind, used in ((resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, data)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            spare.append(limit - used)
    return min(spare)


def _words(name: str) -> list[str]:
    """A control group's file. Version 2 has them at the top, and version 1 in a folder a resource."""
    return (CGROUP / name).read_text().split() if (CGROUP / name).is_file() else []
