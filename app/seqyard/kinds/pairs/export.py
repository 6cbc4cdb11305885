"""The SavedModel of a task of pairs: the searches of `predict`, with their text handled in the graph."""

from typing import Any

import tensorflow as tf

from seqyard.backend import Tensor
from seqyard.backend.tf.unicode import Normalizer, lookup
from seqyard.config.schema import DecodingSettings
from seqyard.kinds.base import Signature
from seqyard.kinds.pairs.corpus import SIDES
from seqyard.kinds.pairs.dataset import PairDataset
from seqyard.kinds.pairs.predictor import PairPredictor
from seqyard.models.base import Features, SequenceModel
from seqyard.text.splitter import BETWEEN_FEATURES
from seqyard.text.tokenizer import FittedTokenizer
from seqyard.text.tokens import WHITE_SPACE, split_tensor
from seqyard.text.vocabulary import END_ID, UNKNOWN_ID


def signature(model: SequenceModel, data: PairDataset, decoding: DecodingSettings) -> Signature:
    """The default one is greedy, and `beam` searches as the run does."""
    sides: list[Any] = [data.tokenizers[side] for side in SIDES]
    reads_text = all(isinstance(side, FittedTokenizer) and side.unit != "subword" for side in sides)
    coder = PairText(*sides) if reads_text else None
    greedy, beam = (
        _signature(PairPredictor(model, data, decoding.model_copy(update={"beam": width})), coder)
        for width in (1, decoding.beam)
    )
    return greedy._replace(others={"beam": beam.function})


def _signature(predictor: PairPredictor, coder: "PairText | None") -> Signature:
    data = predictor.data

    def search(features: Features) -> dict[str, Tensor]:
        params, tokens = data.params, tf.cast(features["seq_length"] - 1, tf.float64)
        limits = tf.cast(tf.math.ceil(tokens * (params.length_ratio or 0)), tf.int32) + (
            params.length_slack or 0
        )
        asked = tf.ones([tf.size(limits), tf.reduce_max(limits) + 1, 1], tf.bool)
        found = predictor.hypotheses({**features, "asked": asked}, limits)
        return {"ids": found.ids[:, 0], "score": found.score[:, 0]}

    if coder:
        return _of_text(search, coder, data.longest_source)
    return _of_ids(search, getattr(predictor.model, "copies", True))


def _of_ids(search: Any, copies: bool) -> Signature:
    def answer(inputs: Tensor, seq_length: Tensor, copy_ids: Tensor = None) -> Any:
        copy_ids = copy_ids if copies else tf.zeros_like(inputs)
        return search({"inputs": inputs, "seq_length": seq_length, "copy_ids": copy_ids})

    ids = ([None, None], "int32")
    inputs = {"inputs": ids, "seq_length": ([None], "int32"), **({"copy_ids": ids} if copies else {})}
    return Signature(
        answer, inputs, notes=["Subwords cannot be split inside a graph, so it takes token ids."]
    )


def _of_text(search: Any, coder: "PairText", longest: int) -> Signature:
    def answer(text: Tensor) -> dict[str, Tensor]:
        tokens, message = coder.tokens(text), f"a text has more than {longest} tokens"
        with tf.control_dependencies(
            [tf.debugging.assert_less_equal(tf.shape(tokens)[1] - 1, longest, message)]
        ):
            tokens = tf.identity(tokens)
        found, is_blank = search(coder.features(tokens)), coder.stripped(text) == ""
        return {
            "text": tf.where(is_blank, "", coder.text(found["ids"], tokens)),
            "score": tf.where(is_blank, 0.0, found["score"]),
        }

    return Signature(answer, {"text": ([None], "string")}, coder)


class PairText(tf.Module):
    """The twin of `PairCorpus` in a graph, for characters and words. Subwords need SentencePiece's ops."""

    def __init__(self, source: FittedTokenizer, target: FittedTokenizer) -> None:
        super().__init__()
        self._splitters = source.splitter, target.splitter
        self._normalizers = {form: Normalizer(form) for form in {"NFC", source.splitter.form}}
        # A table cannot be empty, and no token is.
        self._source_ids, self._target_ids = (
            lookup({**side.vocabulary.ids, "": END_ID}, tf.string, tf.int32, UNKNOWN_ID)
            for side in (source, target)
        )
        self._target_tokens = tf.constant(target.vocabulary.tokens)

    def tokens(self, texts: Tensor) -> Tensor:
        """`[B]` to `[B, S]`, with at least one empty string at the end of each row."""
        splitter = self._splitters[0]
        texts = self._normalizers[splitter.form](self.stripped(texts))
        symbols = []
        if splitter.features:
            features = tf.strings.regex_replace(texts, r"(?s)^(.*\t|[^\t]*$)", "")
            found = tf.strings.split(tf.strings.regex_replace(features, BETWEEN_FEATURES, " "), " ")
            symbols.append(found.with_values(tf.where(found.values == "", "", "\t" + found.values)))
            texts = self.stripped(tf.strings.regex_replace(texts, r"\t[^\t]*$", ""))
        pieces = tf.concat(
            [split_tensor(texts, "" if splitter.unit == "char" else splitter.delimiter), *symbols], 1
        )
        return tf.pad(
            tf.ragged.boolean_mask(pieces, pieces != "").to_tensor(""), [[0, 0], [0, 1]], constant_values=""
        )

    @staticmethod
    def stripped(texts: Tensor) -> Tensor:
        texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")  # Faulty bytes become U+FFFD.
        return tf.strings.regex_replace(texts, f"^{WHITE_SPACE}+|{WHITE_SPACE}+$", "")

    def features(self, tokens: Tensor) -> Features:
        known = self._target_ids.lookup(tokens)
        first_place = tf.argmax(tf.cast(tokens[..., None] == tokens[:, None], tf.int32), -1, tf.int32)
        return {
            "inputs": self._source_ids.lookup(tokens),
            "seq_length": tf.math.count_nonzero(tokens, axis=1, dtype=tf.int32) + 1,
            "copy_ids": tf.where(known == UNKNOWN_ID, tf.size(self._target_tokens) + first_place, known),
        }

    def text(self, ids: Tensor, tokens: Tensor) -> Tensor:
        """The answers `[B]` that `ids` `[B, T]` spell. An id past the vocabulary copies from `tokens`."""
        splitter, classes = self._splitters[1], tf.size(self._target_tokens)
        own = tf.gather(self._target_tokens, tf.clip_by_value(ids, 0, classes - 1))
        copied = tf.gather(tokens, tf.maximum(ids - classes, 0), batch_dims=1)
        written = tf.ragged.boolean_mask(tf.where(ids < classes, own, copied), ids >= 0)
        gap = (splitter.delimiter or " ") if splitter.unit == "word" else ""
        return self._normalizers["NFC"](tf.strings.reduce_join(written, axis=1, separator=gap))
