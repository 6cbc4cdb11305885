"""The few things that `keras.ops` cannot say, or not fast enough. `tf/` and `jax/` each spell them.

Every private name of Keras and TensorFlow that Seqyard needs is used in this package, and nowhere else.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias

import keras
from keras.src.backend.common import get_keras_mask, set_keras_mask
from keras.src.layers.rnn.dropout_rnn_cell import DropoutRNNCell

from seqyard.backend.portable import ALLOWS_TF32, BFLOAT16_PRODUCTS, while_set
from seqyard.errors import InputError

Tensor: TypeAlias = Any

ON_TENSORFLOW: bool = keras.backend.backend() == "tensorflow"

if TYPE_CHECKING or ON_TENSORFLOW:
    from seqyard.backend.tf import activations, core, datasets, kernels, onnx_operators, products, update
elif keras.backend.backend() == "jax":
    from seqyard.backend import portable as activations
    from seqyard.backend import portable as kernels
    from seqyard.backend import portable as onnx_operators
    from seqyard.backend import portable as products
    from seqyard.backend import portable as update
    from seqyard.backend.jax import core, datasets
else:
    raise InputError(f"KERAS_BACKEND should be tensorflow or jax; found {keras.backend.backend()}.")

Compiled: TypeAlias = core.Compiled
Update: TypeAlias = update.Update
affine = products.affine
matmul = products.matmul
gelu = activations.gelu
silu = activations.silu
reversed_rows = kernels.reversed_rows
sparse_cross_entropy = kernels.sparse_cross_entropy
sums_by_id = kernels.sums_by_id
fused = onnx_operators.fused
keras_dataset = datasets.keras_dataset
after_assert = core.after_assert
before_each_variable = core.before_each_variable
build_by = core.build_by
dense = core.dense
determinism = core.determinism
differentiable_while = core.differentiable_while
for_few_calls = core.for_few_calls
free_shapes = core.free_shapes
gather = core.gather
gpu_capabilities = core.gpu_capabilities
gpu_names = core.gpu_names
graphs_released = core.graphs_released
gradients_of = core.gradients_of
has_gpu = core.has_gpu
in_xla = core.in_xla
is_symbolic = core.is_symbolic
profiled_step = core.profiled_step
profiler = core.profiler
random_shorts = core.random_shorts
rank = core.rank
rows_of = core.rows_of
scan = core.scan
stepping = core.stepping
stored_values = core.stored_values
unroll = core.unroll


def device_name(count: int = 1) -> str:
    """The first `count` devices, as a person would name them."""
    kind = f" ({', '.join(dict.fromkeys(gpu_names()[:count]))})" if has_gpu() else ""
    if count == 1:
        return f"GPU{kind}" if kind else "CPU"
    return f"{count} GPUs{kind}" if kind else f"{count} logical CPUs"


def tensor_float(is_allowed: bool) -> Any:
    """A scope in which compiled functions may use TensorFloat-32. Outside one, they never do."""
    return while_set(ALLOWS_TF32, is_allowed)


def bfloat16_products(is_wanted: bool) -> Any:
    """A scope for tracing, in which `matmul`, `affine` and the fast recurrent loops multiply in bfloat16.

    They round both sides and the result, and so do their gradients. What they take and give stays float32.
    """
    return while_set(BFLOAT16_PRODUCTS, is_wanted)


def gains_from_bfloat16() -> bool:
    """Whether large products are faster in bfloat16 here. A GPU has it from Ampere on."""
    if has_gpu():
        return all(capability and capability >= (8, 0) for capability in gpu_capabilities())
    return core.cpu_gains_from_bfloat16()


@contextmanager
def dtype_policy(name: str) -> Iterator[None]:
    """A scope in which new Keras layers take the policy `name`."""
    usual = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(usual)


def keras_mask(tensor: Tensor) -> Tensor:
    """The mask that Keras's layers have attached to `tensor`, or None."""
    return get_keras_mask(tensor)


def with_keras_mask(tensor: Tensor, mask: Tensor) -> Tensor:
    """A copy of `tensor` with `mask` attached, which Keras hands to each layer that takes one."""
    tensor = tensor + keras.ops.zeros_like(tensor)
    set_keras_mask(tensor, mask)
    return tensor


def all_layers(layer: Any) -> list[Any]:
    """`layer` and every layer within it. Keras lists only a model's own, and none of a plain layer's."""
    return list(layer._flatten_layers())


def losses_by_layer(model: Any) -> list[tuple[Any, int]]:
    """Each layer with how many terms it has added. `model.losses` has those, then the regularizers."""
    return [(layer, len(layer._get_own_losses())) for layer in all_layers(model)]


def seeds_of_layers(model: Any) -> list[Any]:
    """The states of the layers' seed generators, which are the only variables that are not weights."""
    weights = {id(weight) for weight in model.weights}
    return [variable for variable in model.variables if id(variable) not in weights]


@contextmanager
def locked_dropout(cell: Any, x: Tensor, state: Any) -> Iterator[None]:
    """A scope in which Keras's own cells use one dropout mask for all steps, as they do in its RNN layer."""
    cells = [layer for layer in all_layers(cell) if isinstance(layer, DropoutRNNCell)]
    try:
        if cell in cells:
            cell.get_dropout_mask(x)
            cell.get_recurrent_dropout_mask(state[0])
        yield
    finally:
        for one in cells:
            one.reset_dropout_mask()
            one.reset_recurrent_dropout_mask()


@contextmanager
def without_cudnn(model: Any) -> Iterator[None]:
    """A scope for tracing what cuDNN would not suit, such as an export, which a CPU may have to serve."""
    before = [(layer, layer.use_cudnn) for layer in all_layers(model) if hasattr(layer, "use_cudnn")]
    try:
        for layer, _ in before:
            layer.use_cudnn = False
        yield
    finally:
        for layer, value in before:
            layer.use_cudnn = value
