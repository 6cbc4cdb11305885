"""Low-rank adapters (Hu et al. 2022): a linear layer's own weights stay as they are, and it learns a change.

    y = x W + (alpha / rank) (x A) B

B starts at 0. The products are taken in that order, so that no gradient of W's size is ever made.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import keras

from seqyard.backend import Tensor, affine, all_layers
from seqyard.data.batch import Array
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
    return Adapted(units, use_bias, gain, settings.lora_rank, settings.alpha)


def own_weights(owner: Any) -> list[Any]:
    """Those of a layer or a model, but for any adapters'."""
    added = {
        id(weight) for layer in all_layers(owner) if isinstance(layer, Adapter) for weight in layer.weights
    }
    return [weight for weight in owner.weights if id(weight) not in added]


def merged_values(owner: Any) -> Iterator[Array]:
    """The values of `own_weights` with which it computes the same without its adapters."""
    adapters = {id(layer.kernel): layer.adapter for layer in all_layers(owner) if isinstance(layer, Adapted)}
    for weight in own_weights(owner):
        one = adapters.get(id(weight))
        yield weight.numpy() + (one.scale * one.down.numpy()) @ one.up.numpy() if one else weight.numpy()


def without_adapters(model: Mapping[str, Any]) -> dict[str, Any]:
    """The `model` section that `merged_values` fit."""
    if model["name"] == "ensemble":
        return {
            **model,
            "members": [{**one, "model": without_adapters(one["model"])} for one in model["members"]],
        }
    return {**model, "lora_rank": 0, "lora_alpha": None} if model.get("lora_rank") else dict(model)
