"""Keras's LSTM and GRU layers, with a faster loop on a CPU and any mask under cuDNN.

They take the same arguments and hold the same weights. With a GPU, on JAX, or with options that the
faster loop lacks, Keras's own code runs, which is cuDNN where it can be. The class names are Keras's
too, because a weights file names a list's layers by their class.
"""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from seqyard.backend import ON_TENSORFLOW, Tensor, has_gpu, in_xla

if ON_TENSORFLOW:
    from seqyard.backend.tf.core import FOR_ONNX
    from seqyard.backend.tf.recurrent import run_layer

# From the inputs, the state, the mask and `training` to the last output, all outputs and the last state
Loop = Callable[[Tensor, Any, Tensor, bool], Any]


@keras.saving.register_keras_serializable("seqyard")
class LSTM(keras.layers.LSTM):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.supports_masking = True  # Keras's own layer reads a mask, but hides it from the next layer.

    def inner_loop(self, sequences: Tensor, initial_state: Any, mask: Tensor, training: bool = False) -> Any:
        return _loop("lstm", self, super().inner_loop, sequences, initial_state, mask, training)


@keras.saving.register_keras_serializable("seqyard")
class GRU(keras.layers.GRU):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.supports_masking = True  # Keras's own layer reads a mask, but hides it from the next layer.

    def inner_loop(self, sequences: Tensor, initial_state: Any, mask: Tensor, training: bool = False) -> Any:
        return _loop("gru", self, super().inner_loop, sequences, initial_state, mask, training)


def skips_padding() -> bool:
    """Whether a mask saves work. XLA and ONNX cannot size a step by the rows that are left."""
    return not (has_gpu() or in_xla() or (ON_TENSORFLOW and FOR_ONNX.get()))


def _loop(
    kind: str, layer: Any, keras_loop: Loop, x: Tensor, state: Any, mask: Tensor, training: bool
) -> Any:
    if not ON_TENSORFLOW:
        # With a GPU, Keras would give JAX's cuDNN 16 bits, which it cannot take, and would put the outputs
        # of a backward layer in the other order.
        if kind == "lstm" and (layer.compute_dtype != "float32" or layer.go_backwards):
            return keras.layers.RNN.inner_loop(layer, x, state, mask, training)
        return keras_loop(x, state, mask, training)
    mask = None if mask is None else ops.cast(keras.tree.flatten(mask)[0], "bool")
    if layer.use_cudnn is True or (layer.use_cudnn and has_gpu() and not in_xla()):
        return (
            keras_loop(x, state, None, training)
            if mask is None
            else _for_cudnn(layer, keras_loop, x, state, mask, training)
        )
    if _has_fast_loop(layer, training) and (mask is None or not (in_xla() or FOR_ONNX.get())):
        return _fast_loop(kind, layer, x, state, mask)
    # With a GPU in view Keras would choose cuDNN, which XLA cannot compile.
    return keras.layers.RNN.inner_loop(layer, x, state, mask, training)


def _has_fast_loop(layer: Any, training: bool) -> bool:
    return bool(
        layer.activation is keras.activations.tanh
        and layer.recurrent_activation is keras.activations.sigmoid
        and layer.use_bias
        and getattr(layer, "reset_after", True)
        and layer.compute_dtype in (layer.variable_dtype, "bfloat16")
        and not (training and (layer.dropout or layer.recurrent_dropout))
    )


def _fast_loop(kind: str, layer: Any, x: Tensor, state: Any, mask: Tensor) -> Any:
    if layer.go_backwards:
        x, mask = ops.flip(x, 1), None if mask is None else ops.flip(mask, 1)
    weights = layer.cell.kernel, layer.cell.recurrent_kernel, layer.cell.bias
    given = _as(layer.variable_dtype, (x, keras.tree.flatten(state), weights))
    outputs, state = _as(layer.compute_dtype, run_layer(kind, *given, mask))
    if mask is not None and layer.zero_output_for_mask:
        outputs = _zeroed(outputs, mask)
    return outputs[:, -1], outputs, state


def _as(dtype: str, tensors: Any) -> Any:
    return keras.tree.map_structure(lambda tensor: ops.cast(tensor, dtype), tensors)


def _for_cudnn(layer: Any, keras_loop: Loop, x: Tensor, state: Any, mask: Tensor, training: bool) -> Any:
    """What the plain loop gives, from cuDNN, which takes only right padding and no empty row.

    Each row's real steps are moved to its left, and an empty row runs one step that is thrown away.
    """
    steps = ops.shape(x)[1]
    step = ops.arange(steps, dtype="int32")
    order = ops.argsort(ops.where(mask, step, step + steps), axis=1)  # [B, T]
    real = ops.sum(ops.cast(mask, "int32"), axis=1, keepdims=True)  # [B, 1]
    run = ops.maximum(real, 1)
    x = ops.take_along_axis(_zeroed(x, mask), order[..., None], axis=1)
    _, outputs, after = keras_loop(x, state, step < run, training)
    after = [ops.where(real > 0, *both) for both in zip(after, keras.tree.flatten(state), strict=True)]

    mask = ops.flip(mask, 1) if layer.go_backwards else mask  # Outputs come in the order of computing.
    seen = ops.cumsum(ops.cast(mask, "int32"), axis=1)
    shown = mask if layer.zero_output_for_mask else seen > 0
    if layer.return_sequences:
        places = ops.maximum(seen - 1, 0) + (steps - run if layer.go_backwards else 0)
        outputs = _zeroed(ops.take_along_axis(outputs, places[..., None], axis=1), shown)
    else:
        outputs = _zeroed(after[0][:, None], shown[:, -1:])
    return outputs[:, -1], outputs, after


def _zeroed(values: Tensor, mask: Tensor) -> Tensor:
    return ops.where(mask[..., None], values, ops.zeros_like(values))
