"""What the CPU can do, and how much of that TensorFlow will use."""

import os
import timeit
from functools import cache
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.util._pywrap_util_port import IsMklEnabled

HAS_AVX512 = not {"AVX512F", "X86_V4"}.isdisjoint(np.show_config("dicts")["SIMD Extensions"].get("found", ()))
_CPUINFO = Path("/proc/cpuinfo")
_LIMITS = ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA")  # Either may keep oneDNN from AMX.
_LEAST_GAIN = 1.5  # Below this, the casts take back what the products save.


def uses_onednn() -> bool:
    return bool(IsMklEnabled())


def has_bfloat16_unit() -> bool:
    """AMX, or AVX-512's instructions for bfloat16. Without oneDNN, TensorFlow uses neither."""
    return uses_onednn() and not _flags().isdisjoint({"amx_bf16", "avx512_bf16"})


@cache
def cpu_gains_from_bfloat16() -> bool:
    """AMX always does. AVX-512's bfloat16 is twice as fast as float32 on some processors and slower on
    others, so it is timed."""
    is_sure = "amx_bf16" in _flags() and not any(map(os.environ.get, _LIMITS))
    return has_bfloat16_unit() and (is_sure or _gain() >= _LEAST_GAIN)


@cache
def _flags() -> frozenset[str]:
    return frozenset(_CPUINFO.read_text().split() if _CPUINFO.exists() else ())


def _gain() -> float:
    def seconds(dtype: str) -> float:
        square = tf.ones((1024, 1024), dtype)
        return timeit.timeit(lambda: tf.matmul(square, square), number=1)

    exact, halved = np.min([(seconds("float32"), seconds("bfloat16")) for _ in range(8)], axis=0)
    return float(exact / halved)
