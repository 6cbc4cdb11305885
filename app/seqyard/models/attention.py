"""A bidirectional LSTM or GRU encoder, and a decoder with attention (Luong et al. 2015).

Each decoder layer attends, and the next one reads what it found. That tells the upper layers where
the model looked before, as input feeding does, yet each layer still runs over all steps at once:

    h[l, t] = RNN_l([embed(y[t-1]), c[l-1, t]], h[l, t-1])        c[l, t] = attend(h[l, t], memory)
    logits[t] = E W [h[L, t], c[L, t]] + b

With `copying`, source positions compete with the vocabulary in one softmax (Gu et al. 2016).
A source's features, such as V;PST, are also added to every input of the encoder and of the decoder.
"""

from typing import Any, Literal

import numpy as np
from keras import ops
from pydantic import PositiveInt

from seqyard.backend import Tensor, matmul
from seqyard.config.schema import Depth, Options, Rate
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, State, previous_labels
from seqyard.models.encoder_decoder import EncoderDecoder
from seqyard.models.layers.core import Dropout, Linear, attention_weights
from seqyard.models.layers.logits import with_copies
from seqyard.models.layers.sequence_batch import SequenceBatch
from seqyard.models.layers.stacks import Bidirectional, RecurrentStack
from seqyard.models.registry import register_model
from seqyard.objectives.base import RULED_OUT

_FEATURE_SCALE = 3.0  # With which a few features start as large as a token's embedding


class AttentionSettings(Options):
    cell: Literal["lstm", "gru"] = "lstm"
    embedding: PositiveInt = 64
    units: PositiveInt = 128
    encoder_layers: Depth = 2
    decoder_layers: Depth = 2
    dropout: Rate = 0.35
    copying: bool = False


@register_model("attention")
class Attention(EncoderDecoder):
    Settings = AttentionSettings
    shares_memory = True

    def __init__(self, shapes: Shapes, settings: AttentionSettings) -> None:
        super().__init__(shapes, settings, settings.embedding)
        self.copies = settings.copying
        cell, units = settings.cell, settings.units
        self.encoder = [Bidirectional(cell, units) for _ in range(settings.encoder_layers)]
        self.project = Linear(units)
        self.bridge = Linear(units)
        self.decoder = [RecurrentStack(cell, units, 1, 0.0) for _ in range(settings.decoder_layers)]
        self.queries = [Linear(units) for _ in range(settings.decoder_layers)]
        self.combine = Linear(settings.embedding)
        self.copy_query = Linear(units) if self.copies else None
        self.dropout = Dropout(settings.dropout)
        self.condition = Linear(settings.embedding) if shapes.more.get("feature_ids") else None

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        memory, state = self._encode(features, training)
        return self._decode(memory, previous_labels(labels)[..., 0], state, training, stepping=False)[0], ()

    def heat_maps(self, features: Features, labels: Tensor) -> dict[str, Tensor]:
        memory, state = self._encode(features, training=False)
        return {"attention": self._decode(memory, previous_labels(labels)[..., 0], state, False, False)[2]}

    def start(self, features: Features) -> tuple[Any, State]:
        return self._encode(features, training=False)

    def step(self, memory: Any, t: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
        """The W hypotheses of a source stand where `call` has its T steps."""
        previous = ops.reshape(previous, (ops.shape(memory[0])[0], -1))
        logits, state, _ = self._decode(memory, previous, state, training=False, stepping=True)
        return ops.reshape(logits, (-1, 1, ops.shape(logits)[-1])), state

    def _encode(self, features: Features, training: bool) -> tuple[Any, State]:
        encoded, real = self.embed_source(features)
        condition = self._condition(features["inputs"], real)
        encoded += sum(condition)
        for layer in self.encoder:
            encoded = layer(self.dropout(encoded, training=training), features["seq_length"])
        encoded = self.project(self.dropout(encoded, training=training))  # [B, S, H]
        source = SequenceBatch(encoded, real).with_pad_value(0)
        pooled = ops.tanh(self.bridge(source.reduce_max()))  # [B, H]
        state = tuple((pooled,) * layer.per_layer for layer in self.decoder)
        # What does not change from step to step is done here, once.
        return (
            source.values,
            ops.swapaxes(source.values, 1, 2),
            real,
            features["copy_ids"],
            *condition,
        ), state

    def _condition(self, inputs: Tensor, real: Tensor) -> tuple[Tensor, ...]:
        """The features as one vector `[B, 1, E]`, if the task has any."""
        if self.condition is None:
            return ()
        has = (
            ops.equal(inputs[..., None], np.array(self.shapes.more["feature_ids"], np.int32))
            & real[..., None]
        )
        return (self.condition(ops.cast(ops.any(has, axis=1, keepdims=True), "float32")) * _FEATURE_SCALE,)

    def _decode(
        self, memory: Any, previous: Tensor, state: State, training: bool, stepping: bool
    ) -> tuple[Tensor, State, Tensor]:
        """The logits, the state, and the last layer's attention `[B, T, S]`."""
        values, keys, real, copy_ids, *condition = memory
        read = embedded = self.dropout(
            self.embed_target(previous) + sum(condition), training=training
        )  # [B, T, E]
        after = []
        for layer, query, before in zip(self.decoder, self.queries, state, strict=True):
            if stepping:
                hidden, last = layer.step(ops.reshape(read, (-1, read.shape[-1])), before)
                hidden = ops.reshape(hidden, (*ops.shape(previous), layer.units))
            else:
                hidden, last = layer(read, state=before)  # [B, T, H]
            weights = attention_weights(_scores(query(hidden), keys, real))
            context = matmul(weights, values)  # [B, T, H]
            read = ops.concatenate([embedded, context], axis=-1)
            after.append(last)
        found = self.dropout(ops.concatenate([hidden, context], axis=-1), training=training)
        logits = self.target_logits(self.combine(found))
        if self.copy_query is not None:
            logits = with_copies(logits[:, :, 0], _scores(self.copy_query(found), keys, real), copy_ids)[
                :, :, None
            ]
        return logits, tuple(after), weights


def _scores(queries: Tensor, keys: Tensor, real: Tensor) -> Tensor:
    """From `keys` `[B, H, S]`, the scores `[B, T, S]` with the padding ruled out."""
    scores = matmul(queries, keys) * queries.shape[-1] ** -0.25
    return ops.where(real[:, None], scores, RULED_OUT)
