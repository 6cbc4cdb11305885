"""Low-rank adapters (Hu et al. 2022): a linear layer's own weights stay as they are, and it learns a change.

    y = x W + (alpha / rank) (x A) B

B starts at 0. The products are taken in that order, so that no gradient of W's size is ever made.
"""

from typing import Any

import keras

from seqyard.backend import Tensor, affine
from seqyard.models.layers.core import Linear
from seqyard.models.pretrained.base import PretrainedSettings


class Adapter(keras.layers.Layer):
    def __init__(self, inputs: int, units: int, rank: int, alpha: float) -> None:
        super().__init__(dtype="float32")
        self.scale = alpha / rank
        first = keras.initializers.RandomUniform(-(inputs**-0.5), inputs**-0.5)
        self.down = self.add_weight((inputs, rank), first, name="down")
        self.up = self.add_weight((rank, units), "zeros", name="up")


class Adapted(Linear):
    def __init__(self, units: int, use_bias: bool, gain: float, rank: int, alpha: float) -> None:
        super().__init__(units, use_bias, gain)
        self._adapter_size = rank, alpha

    def build(self, shape: Any) -> None:
        super().build(shape)
        for weight in self.weights:
            weight.trainable = False
        self.adapter = Adapter(shape[-1], self.units, *self._adapter_size)

    def call(self, x: Tensor) -> Tensor:
        adapter = self.adapter
        return super().call(x) + affine(affine(x, adapter.down) * adapter.scale, adapter.up)


def linear(
    settings: PretrainedSettings, frozen: bool, units: int, use_bias: bool, gain: float = 1.0
) -> Linear:
    if frozen or not settings.lora_rank:
        return Linear(units, use_bias, gain)
    return Adapted(units, use_bias, gain, settings.lora_rank, settings.lora_alpha or 8 * settings.lora_rank)


def own_weights(layer: Any) -> list[Any]:
    """Without those of an adapter."""
    adapter = layer.adapter.weights if isinstance(layer, Adapted) else []
    return [weight for weight in layer.weights if not any(weight is one for one in adapter)]
