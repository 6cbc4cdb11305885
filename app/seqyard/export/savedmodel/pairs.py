"""The SavedModel of a task of pairs: the searches of `predict`, with their text handled in the graph."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from seqyard.backend import Tensor
from seqyard.config.schema import DecodingSettings
from seqyard.export.savedmodel.base import COUNTS, IDS, Signature
from seqyard.export.savedmodel.text import PairText
from seqyard.kinds.pairs.graphs import whole_search
from seqyard.kinds.pairs.preprocessor import PairPreprocessor
from seqyard.models.base import Features, SequenceModel
from seqyard.text.tokenizer import FittedTokenizer

_Search = Callable[[Features], dict[str, Tensor]]


def signature(model: SequenceModel, data: PairPreprocessor, decoding: DecodingSettings) -> Signature:
    """The default one is greedy, and `beam` searches as the run does."""
    sides: list[Any] = [data.source, data.target]
    searches = [_search(model, data, one) for one in (decoding.model_copy(update={"beam": 1}), decoding)]
    if all(isinstance(side, FittedTokenizer) and side.unit != "subword" for side in sides):
        coder = PairText(*sides)
        greedy, beam = (_of_text(search, coder, data.longest_source) for search in searches)
    else:
        greedy, beam = (_of_ids(search, getattr(model, "copies", True)) for search in searches)
    return greedy._replace(others={"beam": beam.function})


def _search(model: SequenceModel, data: PairPreprocessor, decoding: DecodingSettings) -> _Search:
    hypotheses = whole_search(model, data, decoding)
    ratio, slack = data.params.length_ratio or 0, data.params.length_slack or 0

    def search(features: Features) -> dict[str, Tensor]:
        tokens = tf.cast(features["seq_length"] - 1, tf.float64)
        limits = tf.cast(tf.math.ceil(tokens * ratio), tf.int32) + slack
        asked = tf.ones([tf.size(limits), tf.reduce_max(limits) + 1, 1], tf.bool)
        found = hypotheses({**features, "asked": asked}, limits)
        return {"ids": found.ids[:, 0], "score": found.score[:, 0]}

    return search


def _of_ids(search: _Search, copies: bool) -> Signature:
    def answer(inputs: Tensor, seq_length: Tensor, copy_ids: Tensor = None) -> dict[str, Tensor]:
        copy_ids = copy_ids if copies else tf.zeros_like(inputs)
        return search({"inputs": inputs, "seq_length": seq_length, "copy_ids": copy_ids})

    inputs = {"inputs": IDS, "seq_length": COUNTS, **({"copy_ids": IDS} if copies else {})}
    note = "Subwords cannot be split inside a graph, so it takes token ids."
    return Signature(answer, inputs, notes=[note])


def _of_text(search: _Search, coder: PairText, longest: int) -> Signature:
    def answer(text: Tensor) -> dict[str, Tensor]:
        tokens, message = coder.tokens(text), f"a text has more than {longest} tokens"
        fits = tf.debugging.assert_less_equal(tf.shape(tokens)[1] - 1, longest, message)
        with tf.control_dependencies([fits]):
            tokens = tf.identity(tokens)
        found, is_blank = search(coder.features(tokens)), coder.stripped(text) == ""
        return {
            "text": tf.where(is_blank, "", coder.text(found["ids"], tokens)),
            "score": tf.where(is_blank, 0.0, found["score"]),
        }

    return Signature(answer, {"text": ([None], "string")}, coder)
