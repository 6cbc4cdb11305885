"""`seqyard.doctor`: whether this machine can train, and what to do where it cannot."""

import ctypes
import json
import math
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Literal

from seqyard.data.cache import cache_folder, prepared_folder
from seqyard.errors import InputError
from seqyard.resources import spare_memory
from seqyard.runs.folder import library_versions
from seqyard.startup import load_engine

_LIBRARIES = (
    *("libcudart.so.12", "libnvJitLink.so.12", "libcublasLt.so.12", "libcublas.so.12", "libcudnn.so.9"),
    *("libcufft.so.11", "libcusparse.so.12", "libcusolver.so.11", "libnccl.so.2"),
)
_CLOSE = 1e-3
_SHARED_MEMORY, _ENOUGH_FOR_NCCL = Path("/dev/shm"), 256e6
_STEPS = 5
# An LSTM with no dropout, so that every device computes the same thing
_TRIAL = f"""-m seqyard train --task sort --steps {_STEPS} --json --set model.name=rnn --set model.units=32
    --set training.eval_examples=100 --set board.show=nothing""".split()


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "note", "failed"]
    found: str
    advice: str = ""

    def __str__(self) -> str:
        return f"{self.status:<7}{self.name}: {self.found}" + (
            f"\n{'':7}{self.advice}" if self.advice else ""
        )


def doctor(require_gpu: bool = False) -> list[Finding]:
    """Examines this machine, as `seqyard doctor` does. It is healthy if no finding's `status` is `failed`.

    Args:
        require_gpu: whether it is a failure to have no GPU that can be used.
    """
    return list(findings(require_gpu))


def findings(require_gpu: bool) -> Iterator[Finding]:
    system = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    memory = f", {spare / 1e9:.0f} GB of memory to spare" if (spare := spare_memory()) < math.inf else ""
    yield Finding("system", "ok", system + memory)
    yield _cache()
    try:
        load_engine()
        from seqyard import backend
        from seqyard.training.distributed import gpu
    except (InputError, ImportError) as error:
        yield Finding(
            "engine", "failed", str(error), "In a clone, `pip install .` installs all that it needs."
        )
        return
    versions = ", ".join(f"{name} {version}" for name, version in library_versions().items())
    yield Finding("engine", "ok", f"{'TensorFlow' if backend.ON_TENSORFLOW else 'JAX'}; {versions}")
    if version := _driver_version(gpu.DRIVER):
        yield Finding("driver", "ok", f"for CUDA up to {version}")
        yield _libraries()
    names, notices = backend.gpu_names(), gpu.card_notices()
    if names:
        yield Finding("GPUs", "note" if notices else "ok", ", ".join(names), " ".join(notices))
    else:
        yield Finding(
            "GPUs",
            "failed" if require_gpu else "note",
            "none can be used",
            f"To use one: {gpu.likely_cause()}",
        )
    if len(names) > 1 and (size := shutil.disk_usage(_SHARED_MEMORY).total) < _ENOUGH_FOR_NCCL:
        advice = "NCCL needs more to join several GPUs. Start the container with --shm-size 1g."
        yield Finding("shared memory", "failed", f"{size / 1e6:.0f} MB", advice)
    yield from _trials(len(names), backend.ON_TENSORFLOW)


def _cache() -> Finding:
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=cache_folder()).close()
        used = sum(file.stat().st_size for file in prepared_folder().glob("*/*"))
    except OSError as error:
        advice = "Downloads and large corpora need it. Set SEQYARD_CACHE to a folder that can be written."
        return Finding("cache", "note", f"{cache_folder()}: {error.strerror}", advice)
    free = shutil.disk_usage(cache_folder()).free
    return Finding(
        "cache", "ok", f"{cache_folder()}; {used / 1e9:.1f} GB of prepared data, {free / 1e9:.0f} GB free"
    )


def _driver_version(library: str) -> str | None:
    try:
        ctypes.CDLL(library).cuDriverGetVersion(ctypes.pointer(version := ctypes.c_int()))
    except OSError:
        return None
    return f"{version.value // 1000}.{version.value % 1000 // 10}"


def _libraries() -> Finding:
    """They are looked for where the engines look: in NVIDIA's wheels, and then on the loader's path."""
    wheels = (spec.submodule_search_locations or []) if (spec := find_spec("nvidia")) else []
    faults = []
    for name in _LIBRARIES:
        try:
            ctypes.CDLL(
                next((str(file) for root in wheels for file in Path(root).glob(f"*/lib/{name}")), name)
            )
        except OSError:
            faults.append(name)
    if faults:
        advice = "In a clone: pip install '.[gpu]', or '.[jax-gpu]' for JAX."
        return Finding("CUDA libraries", "note", f"these do not load: {', '.join(faults)}", advice)
    return Finding("CUDA libraries", "ok", f"all {len(_LIBRARIES)} load")


def _trials(gpus: int, spreads: bool) -> Iterator[Finding]:
    """Each has a process of its own, since a broken library may crash it."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    numbers = visible[:gpus] if visible[0] else list(map(str, range(gpus)))
    places = {"the CPU": "-1", **{f"GPU {number}": number for number in numbers}}
    if gpus > 1 and spreads:
        places[f"all {gpus} GPUs"] = ",".join(numbers)
    wanted = None
    for place, devices in places.items():
        name = f"{_STEPS} steps on {place}"
        try:
            loss = _trial_loss(devices)
        except ChildProcessError as error:
            advice = "To see the engine's own messages: TF_CPP_MIN_LOG_LEVEL=0 seqyard train --task sort"
            yield Finding(name, "failed", str(error), advice)
            continue
        wanted = loss if devices == "-1" else wanted
        if wanted is None or math.isclose(loss, wanted, rel_tol=_CLOSE):
            yield Finding(name, "ok", f"loss {loss:.5f}")
        else:
            advice = "Do not train on it. Reinstall the CUDA libraries, and look for errors in nvidia-smi -q."
            yield Finding(name, "failed", f"loss {loss:.5f}, where the CPU has {wanted:.5f}", advice)


def _trial_loss(devices: str) -> float:
    environment = {k: v for k, v in os.environ.items() if k not in ("TF_CONFIG", "SEQYARD_PLUGINS")}
    environment |= {"CUDA_VISIBLE_DEVICES": devices} | ({"JAX_PLATFORMS": "cpu"} if devices == "-1" else {})
    command = [sys.executable, *_TRIAL, *([] if devices == "-1" else ["--require-gpu"])]
    with TemporaryDirectory() as folder:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, errors="replace")
    if done.returncode:
        last = (done.stderr.strip().splitlines() or [""])[-1]
        raise ChildProcessError(f"it ended with status {done.returncode}: {last}")
    return float(json.loads(done.stdout)["loss"])
