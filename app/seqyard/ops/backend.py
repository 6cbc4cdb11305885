"""The few things that `keras.ops` cannot say. `backend_tf` and `backend_jax` each spell them."""

from typing import TYPE_CHECKING, Any, TypeAlias

import keras

from seqyard.errors import InputError

Tensor: TypeAlias = Any

ON_TENSORFLOW: bool = keras.backend.backend() == "tensorflow"

if TYPE_CHECKING or ON_TENSORFLOW:
    from seqyard.ops import backend_tf as _own
elif keras.backend.backend() == "jax":
    from seqyard.ops import backend_jax as _own
else:
    raise InputError(f"KERAS_BACKEND should be tensorflow or jax; found {keras.backend.backend()}.")

Compiled: TypeAlias = _own.Compiled
compiled = Compiled
after_assert = _own.after_assert
before_each_variable = _own.before_each_variable
build_by = _own.build_by
differentiable_while = _own.differentiable_while
gpu_names = _own.gpu_names
gradients_of = _own.gradients_of
has_gpu = _own.has_gpu
in_xla = _own.in_xla
is_symbolic = _own.is_symbolic
profiled_step = _own.profiled_step
profiler = _own.profiler
random_shorts = _own.random_shorts
rank = _own.rank
rows_of = _own.rows_of
scan = _own.scan
stored_values = _own.stored_values


def device_name(count: int = 1) -> str:
    """The first `count` devices, as a person would name them."""
    kind = f" ({', '.join(dict.fromkeys(gpu_names()[:count]))})" if has_gpu() else ""
    if count == 1:
        return f"GPU{kind}" if kind else "CPU"
    return f"{count} GPUs{kind}" if kind else f"{count} logical CPUs"
