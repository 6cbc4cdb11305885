"""The functions that a SavedModel offers, for each kind of task."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from seqyard.backend import Tensor
from seqyard.config.schema import DecodingSettings
from seqyard.kinds.dataset import AlignedDataset
from seqyard.kinds.pairs.dataset import PairDataset
from seqyard.kinds.pairs.graph_text import PairText
from seqyard.kinds.pairs.predictor import PairPredictor
from seqyard.models.base import Features, SequenceModel

Outputs = dict[str, Tensor]


class Signature(NamedTuple):
    function: Callable[..., Outputs]
    inputs: dict[str, Any]  # Each one's shape and type


def of_tensors(model: SequenceModel, data: AlignedDataset, steps: int | None) -> Signature:
    """`steps` is T for a model that takes only one length."""
    shapes, free = model.shapes, model.free_sizes
    width = None if "features" in free else shapes.features
    places = [None if "outputs" in free else shapes.outputs] if shapes.has_places else []

    def answers(inputs: Tensor, seq_length: Tensor, target_mask: Tensor) -> Outputs:
        within = tf.sequence_mask(seq_length, tf.shape(inputs)[1])
        inputs = tf.where(within if shapes.tokens else within[..., None], inputs, tf.zeros_like(inputs))
        scored = (target_mask if places else target_mask[..., None]) > 0  # [B, T, K]
        asked = tf.reduce_any(scored, axis=2, keepdims=True) & tf.ones_like(scored)
        features = {"inputs": inputs, "seq_length": seq_length, "asked": asked}
        ids = model.answer(features)
        logits = model(features, labels=ids if model.feeds_back else None)[0]
        found = {"ids": tf.where(scored, ids, -1), "logits": tf.cast(logits, tf.float32)}
        return found if places else {name: value[:, :, 0] for name, value in found.items()}

    def next_tokens(inputs: Tensor) -> Outputs:
        lengths = tf.fill(tf.shape(inputs)[:1], tf.shape(inputs)[1])
        features = {
            "inputs": inputs,
            "seq_length": lengths,
            "asked": tf.ones_like(inputs, tf.bool)[..., None],
        }
        logits = model(features, state=model.initial_state(tf.shape(inputs)[0]))[0][:, :, 0]
        logits = tf.cast(logits, tf.float32)
        banned = tf.reduce_any(tf.range(tf.shape(logits)[-1])[:, None] == data.banned_answers(), axis=1)
        return {"ids": tf.argmax(tf.where(banned, logits.dtype.min, logits), -1, tf.int32), "logits": logits}

    inputs = {"inputs": ([None, steps], tf.int32) if shapes.tokens else ([None, steps, width], tf.float32)}
    if shapes.kind == "stream":
        return Signature(next_tokens, inputs)
    more = {"seq_length": ([None], tf.int32), "target_mask": ([None, steps, *places], tf.float32)}
    return Signature(answers, inputs | more)


class Greedy:
    """The search of `predict --beam 1`."""

    def __init__(self, model: SequenceModel, data: PairDataset, decoding: DecodingSettings) -> None:
        self._copies = getattr(model, "copies", True)
        self._data = data
        self._predictor = PairPredictor(model, data, decoding.model_copy(update={"beam": 1}))

    def of_ids(self) -> Signature:
        def search(inputs: Tensor, seq_length: Tensor, copy_ids: Tensor) -> Outputs:
            return self._search({"inputs": inputs, "seq_length": seq_length, "copy_ids": copy_ids})

        ids = {"inputs": ([None, None], tf.int32), "seq_length": ([None], tf.int32)}
        if self._copies:
            return Signature(search, {**ids, "copy_ids": ids["inputs"]})
        return Signature(lambda inputs, seq_length: search(inputs, seq_length, tf.zeros_like(inputs)), ids)

    def of_text(self, coder: PairText) -> Signature:
        def answer(text: Tensor) -> Outputs:
            tokens, longest = coder.tokens(text), self._data.longest_source
            message = f"a text has more than {longest} tokens"
            with tf.control_dependencies(
                [tf.debugging.assert_less_equal(tf.shape(tokens)[1] - 1, longest, message)]
            ):
                tokens = tf.identity(tokens)
            found, is_blank = self._search(coder.features(tokens)), coder.stripped(text) == ""
            return {
                "text": tf.where(is_blank, "", coder.text(found["ids"], tokens)),
                "score": tf.where(is_blank, 0.0, found["score"]),
            }

        return Signature(answer, {"text": ([None], tf.string)})

    def _search(self, features: Features) -> Outputs:
        params, tokens = self._data.params, tf.cast(features["seq_length"] - 1, tf.float64)
        limits = tf.cast(tf.math.ceil(tokens * (params.length_ratio or 0)), tf.int32) + (
            params.length_slack or 0
        )
        asked = tf.ones([tf.size(limits), tf.reduce_max(limits) + 1, 1], tf.bool)
        found = self._predictor.hypotheses({**features, "asked": asked}, limits)
        return {"ids": found.ids[:, 0], "score": found.score[:, 0]}
