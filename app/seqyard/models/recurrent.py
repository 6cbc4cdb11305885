"""Keras's LSTM and GRU layers, with a faster loop on a CPU.

They take the same arguments and hold the same weights. With a GPU, or with options that the faster
loop lacks, Keras's own code runs, which is cuDNN where it can be. The class names are Keras's too,
because a weights file names a list's layers by their class.
"""

from typing import Any

import keras
from keras import ops

from seqyard.ops.backend import Tensor, has_gpu, in_xla
from seqyard.ops.recurrent_tf import run_layer


@keras.saving.register_keras_serializable("seqyard")
class LSTM(keras.layers.LSTM):
    def inner_loop(self, sequences: Tensor, initial_state: Any, mask: Tensor, training: bool = False) -> Any:
        if _is_usual(self, mask, training):
            return _fast_loop("lstm", self, sequences, initial_state, mask)
        return super().inner_loop(sequences, initial_state, mask, training)


@keras.saving.register_keras_serializable("seqyard")
class GRU(keras.layers.GRU):
    def inner_loop(self, sequences: Tensor, initial_state: Any, mask: Tensor, training: bool = False) -> Any:
        if _is_usual(self, mask, training) and self.reset_after:
            return _fast_loop("gru", self, sequences, initial_state, mask)
        return super().inner_loop(sequences, initial_state, mask, training)


def skips_padding() -> bool:
    """Whether a mask saves work. XLA cannot size a step by the rows that are left."""
    return not has_gpu() and not in_xla()


def _is_usual(layer: Any, mask: Tensor, training: bool) -> bool:
    return bool(
        (not has_gpu() if mask is None else skips_padding())
        and layer.activation is keras.activations.tanh
        and layer.recurrent_activation is keras.activations.sigmoid
        and layer.use_bias
        and layer.use_cudnn is not True
        and layer.compute_dtype == layer.variable_dtype
        and not (training and (layer.dropout or layer.recurrent_dropout))
    )


def _fast_loop(kind: str, layer: Any, x: Tensor, state: Any, mask: Tensor) -> Any:
    """What `inner_loop` returns: the last output, all outputs, and the last state."""
    mask = None if mask is None else ops.cast(keras.tree.flatten(mask)[0], "bool")
    if layer.go_backwards:
        x, mask = ops.flip(x, 1), None if mask is None else ops.flip(mask, 1)
    weights = layer.cell.kernel, layer.cell.recurrent_kernel, layer.cell.bias
    outputs, state = run_layer(kind, x, keras.tree.flatten(state), weights, mask)
    if mask is not None and layer.zero_output_for_mask:
        outputs = ops.where(mask[..., None], outputs, ops.zeros_like(outputs))
    return outputs[:, -1], outputs, state
