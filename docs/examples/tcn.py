"""A model from outside Seqyard: a temporal convolutional network (Bai, Kolter and Koltun 2018).

    seqyard train --task reverse --plugins docs/examples/tcn.py --set model.name=tcn

Layer i looks 2**i steps back, so `layers` of them see the last 2**(layers + 1) - 1 steps.
"""

from typing import Any

import keras
from keras import layers

from seqyard import Shapes, register_model


@register_model("tcn", settings={"units": 64, "layers": 4})
def tcn(shapes: Shapes, settings: Any) -> Any:
    if shapes.tokens:
        inputs = keras.Input((None,), dtype="int32")
        x = layers.Embedding(shapes.tokens, settings.units)(inputs)  # [B, T, units]
    else:
        inputs = keras.Input((None, shapes.features))
        x = layers.Dense(settings.units)(inputs)
    for depth in range(settings.layers):
        mix = layers.Conv1D(
            2 * settings.units, 3, padding="causal", dilation_rate=2**depth, activation="gelu"
        )
        x = x + layers.Dense(settings.units)(mix(layers.LayerNormalization()(x)))
    return keras.Model(inputs, layers.Dense(shapes.outputs * shapes.classes)(x))
