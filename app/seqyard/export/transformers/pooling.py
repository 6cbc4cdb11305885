"""A classifier's head in transformers' terms. Ours reads the mean of a text's vectors, and theirs the first.

So the export gets one more layer, which puts z, the mean's logits before their bias, into the first vector:

- Its queries and keys are 0, so its attention takes the mean over the text. Its values are our head.
- Its output is `_GAIN` z, beside which the layer's input counts for nothing.
- Two more places hold +-`_GAIN` `_STEADY`. They alone set the variance, so the norms divide by a constant.
- One place holds 0, and so shows what the norms have subtracted.

What reaches the pooler is so small that its tanh changes nothing, and the classifier scales it back.
"""

import numpy as np

from seqyard.data.batch import Array
from seqyard.errors import InputError

_GAIN, _STEADY = 1e6, 1e5
_RESERVED = 3  # Places


def mean_pooling_head(kernel: Array, bias: Array, depth: int, feed_forward: int) -> dict[str, Array]:
    """The tensors of the layer `depth`, the pooler and the classifier that give `mean @ kernel + bias`."""
    units, labels = kernel.shape
    if labels > units - _RESERVED:
        raise InputError(
            f"transformers cannot take the mean of a text as this run does for {labels:,} labels. The "
            f"model's width leaves room for {units - _RESERVED:,}. Export it as ONNX."
        )
    square, zeros, ones = np.zeros((units, units)), np.zeros(units), np.ones(units)
    values, steady, pooler = square.copy(), zeros.copy(), square.copy()
    scale = np.linalg.norm(kernel, axis=0).max() or 1  # So that z is small in any units
    values[:labels] = kernel.T / scale
    steady[-2:] = _STEADY, -_STEADY
    pooler[:labels, :labels], pooler[:labels, -_RESERVED] = np.eye(labels), -1
    block = {
        "attention.self.query": (square, zeros),
        "attention.self.key": (square, zeros),
        "attention.self.value": (values, zeros),
        "attention.output.dense": (_GAIN * np.eye(units), _GAIN * steady),
        "attention.output.LayerNorm": (ones, zeros),
        "intermediate.dense": (np.zeros((feed_forward, units)), np.zeros(feed_forward)),
        "output.dense": (np.zeros((units, feed_forward)), zeros),
        "output.LayerNorm": (ones, zeros),
    }
    layers = {f"bert.encoder.layer.{depth}.{name}": both for name, both in block.items()} | {
        "bert.pooler.dense": (pooler, zeros),
        "classifier": (np.eye(labels, units) * steady.std() * scale, bias),
    }
    return {
        f"{name}.{ending}": tensor.astype(np.float32)
        for name, both in layers.items()
        for ending, tensor in zip(("weight", "bias"), both, strict=True)
    }
