"""The plugin that the run beside it was trained with. Neither is ever regenerated."""

import keras
from keras import ops

import seqyard

from ._cell import LeakyCell


@seqyard.register("bits")
def input_fn(data_sources, params, training):
    def next_batch(rng):
        bits = rng.integers(0, 2, (params.batch_size, 6))
        return {"inputs": bits}, bits.cumsum(axis=1).clip(max=2)

    return next_batch


@seqyard.register_model("leaky")
class Leaky(seqyard.SequenceModel):
    def __init__(self, shapes, settings):
        super().__init__(shapes, settings)
        self.embed = keras.layers.Embedding(shapes.tokens, 4)
        self.rnn = keras.layers.RNN(LeakyCell(4), return_sequences=True)
        self.head = keras.layers.Dense(shapes.classes)

    def call(self, features, labels=None, state=(), training=False):
        hidden = self.rnn(self.embed(features["inputs"]))
        return ops.cast(self.head(hidden), "float32"), ()  # [B, T, C]
