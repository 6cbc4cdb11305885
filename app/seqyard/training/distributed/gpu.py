"""Why no GPU is in use."""

import ctypes
import os
from importlib import metadata
from pathlib import Path

from seqyard.backend import ON_TENSORFLOW, has_gpu
from seqyard.errors import InputError

_DRIVER = "libcuda.so.1"
_CONTAINER_MARKS = (Path("/.dockerenv"), Path("/run/.containerenv"))


def require_gpu() -> None:
    if not has_gpu():
        raise InputError(f"a GPU is required, and none can be used: {_likely_cause()}")


def _likely_cause() -> str:
    image, visible = os.environ.get("SEQYARD_IMAGE"), os.environ.get("CUDA_VISIBLE_DEVICES")
    if image == "cpu":
        return "this is the CPU image. Build it with --build-arg VARIANT=gpu."
    if visible is not None and visible.strip() in ("", "-1"):
        return f"CUDA_VISIBLE_DEVICES is {visible!r}, which hides them all. Unset it."
    try:
        status = ctypes.CDLL(_DRIVER).cuInit(0)
    except OSError:
        if image or any(mark.exists() for mark in _CONTAINER_MARKS):
            return (
                f"the container has no NVIDIA driver ({_DRIVER}). Start it with --gpus all, on a host that "
                "has the driver and the NVIDIA Container Toolkit."
            )
        return f"there is no NVIDIA driver ({_DRIVER}). Install it, and check with nvidia-smi."
    if status:
        among = f" among CUDA_VISIBLE_DEVICES={visible}" if visible else ""
        return f"the NVIDIA driver finds no usable GPU{among} (CUDA error {status}). Check with nvidia-smi."
    installed = {(found.name or "").lower().replace("_", "-") for found in metadata.distributions()}
    if not ON_TENSORFLOW and not any(name.startswith("jax-cuda") for name in installed):
        return "JAX has no CUDA plugin. Install it: pip install '.[jax-gpu]'."
    if ON_TENSORFLOW and "tensorflow-cpu" in installed:
        return "tensorflow-cpu is installed. Uninstall it, then: pip install '.[gpu]'."
    if not any(name.startswith("nvidia-cudnn") for name in installed):
        return "the driver works, but the CUDA libraries are not installed: pip install '.[gpu]'."
    return (
        "the driver works and CUDA is installed, so the driver may be too old for CUDA 12, or a library is "
        "off the loader's path. TF_CPP_MIN_LOG_LEVEL=0 shows which."
    )
