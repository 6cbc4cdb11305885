"""Why no GPU is in use, and what is to be said of those that are."""

import ctypes
import os
import sys
from importlib import metadata
from pathlib import Path

from seqyard.backend import ON_TENSORFLOW, gpu_capabilities, gpu_names, has_gpu
from seqyard.errors import InputError

# Compute capabilities. TensorFlow 2.22's cuda_config.h lists those that it is built for.
_OLDEST, _OLDEST_FOR_NEW_CUDNN, _NEWEST_BUILT = (6, 0), (7, 5), 9
_NEW_CUDNN = (9, 11)
DRIVER = "libcuda.so.1"
_CONTAINER_MARKS = (Path("/.dockerenv"), Path("/run/.containerenv"))


def require_gpu() -> None:
    if not has_gpu():
        raise InputError(f"a GPU is required, and none can be used: {likely_cause()}")


def card_notices() -> list[str]:
    """For each kind of card in use that will fail or be slow to start, a sentence with the remedy."""
    notices = []
    for name, capability in dict(zip(gpu_names(), gpu_capabilities(), strict=True)).items():
        if capability is None:
            continue
        card = f"the {name} (compute capability {capability[0]}.{capability[1]})"
        if capability < _OLDEST:
            notices.append(
                f"{card} is older than Pascal, and not supported. Hide it with CUDA_VISIBLE_DEVICES."
            )
        elif capability < _OLDEST_FOR_NEW_CUDNN and (cudnn := _new_cudnn()):
            notices.append(f"cuDNN {cudnn} has no kernels for {card}: pip install 'nvidia-cudnn-cu12<9.11'.")
        elif ON_TENSORFLOW and capability[0] > _NEWEST_BUILT:
            notices.append(
                f"TensorFlow has no kernels built for {card}, so the driver compiles them, which may take "
                "half an hour the first time. It keeps them in CUDA_CACHE_PATH, or else under ~/.nv."
            )
    return notices


def _new_cudnn() -> str | None:
    """The installed cuDNN's version, if it has dropped the old cards."""
    version = installed().get("nvidia-cudnn-cu12", "0")
    return version if tuple(map(int, version.split(".")[:2])) >= _NEW_CUDNN else None


def _is_built_for_cuda() -> bool:
    import tensorflow as tf

    return bool(tf.test.is_built_with_cuda())


def installed() -> dict[str, str]:
    """Each package's version."""
    return {(found.name or "").lower().replace("_", "-"): found.version for found in metadata.distributions()}


def likely_cause() -> str:
    if sys.platform == "win32":
        return "TensorFlow and JAX have no CUDA build for Windows itself. Use WSL 2, or the container."
    if sys.platform != "linux":
        return "CUDA needs Linux, and Seqyard supports no other kind of GPU."
    image, visible = os.environ.get("SEQYARD_IMAGE"), os.environ.get("CUDA_VISIBLE_DEVICES")
    if image == "cpu":
        return "this is the CPU image. Build it with --build-arg VARIANT=gpu."
    if visible is not None and visible.strip() in ("", "-1"):
        return f"CUDA_VISIBLE_DEVICES is {visible!r}, which hides them all. Unset it."
    packages = installed()
    if ON_TENSORFLOW and "tensorflow-cpu" in packages:
        return "tensorflow-cpu is installed. Uninstall it, then: pip install '.[gpu]'."
    if ON_TENSORFLOW and not _is_built_for_cuda():
        return (
            "this TensorFlow was built without CUDA. On x86, reinstall it with pip install '.[gpu]'. On Arm, "
            "use JAX: pip install '.[jax-gpu]', and set KERAS_BACKEND=jax."
        )
    try:
        status = ctypes.CDLL(DRIVER).cuInit(0)
    except OSError:
        if image or any(mark.exists() for mark in _CONTAINER_MARKS):
            return (
                f"the container has no NVIDIA driver ({DRIVER}). Start it with --gpus all, on a host that "
                "has the driver and the NVIDIA Container Toolkit."
            )
        return f"there is no NVIDIA driver ({DRIVER}). Install it, and check with nvidia-smi."
    if status:
        among = f" among CUDA_VISIBLE_DEVICES={visible}" if visible else ""
        return f"the NVIDIA driver finds no usable GPU{among} (CUDA error {status}). Check with nvidia-smi."
    if not ON_TENSORFLOW and not any(name.startswith("jax-cuda") for name in packages):
        return "JAX has no CUDA plugin. Install it: pip install '.[jax-gpu]'."
    if not any(name.startswith("nvidia-cudnn") for name in packages):
        return "the driver works, but the CUDA libraries are not installed: pip install '.[gpu]'."
    return (
        "the driver works and CUDA is installed, so the driver may be too old for CUDA 12, or a library is "
        "off the loader's path. TF_CPP_MIN_LOG_LEVEL=0 shows which."
    )
