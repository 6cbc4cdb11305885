"""From a source text to the ids that a model reads, and from the ids that it writes to text."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.pair_files import joined
from seqyard.errors import InputError
from seqyard.kinds.pairs.corpus import Pair, PairBatch, PairCorpus, encoded
from seqyard.kinds.pairs.fitting import LONGEST_TEXT, PairParams
from seqyard.kinds.preprocessor import Preprocessor
from seqyard.text.pretrained import PretrainedTokenizer
from seqyard.text.splitter import split_features
from seqyard.text.tokenizer import FittedTokenizer, Tokenizer


class PairPreprocessor(Preprocessor):
    """It has a tokenizer for each side. A pretrained one reads any features as text after the source."""

    params: PairParams

    @property
    def source(self) -> Tokenizer:
        return self.tokenizers["source"]

    @property
    def target(self) -> Tokenizer:
        return self.tokenizers["target"]

    def use_tokenizer(self, path: Path, prefix: str) -> None:
        self.tokenizers = {
            "source": PretrainedTokenizer(path, prefix and f"{prefix.rstrip()} "),
            "target": PretrainedTokenizer(path),
        }

    @property
    def is_pretrained(self) -> bool:
        return isinstance(self.tokenizers.get("source"), PretrainedTokenizer)

    @property
    def has_features(self) -> bool:
        """Whether each source ends in a tab and its features."""
        if isinstance(self.source, FittedTokenizer):
            return self.source.splitter.features
        return bool(self.fitted.get("features"))

    def without_features(self, source: str) -> str:
        return split_features(source)[0] if self.has_features else source

    # Sources

    def input_columns(self) -> Sequence[str]:
        return ("source", "features") if self.has_features else ("source",)

    def line_of_cells(self, cells: Mapping[str, Sequence[str | None]], joiner: str) -> str:
        source = joined(cells["source"], joiner)
        return f"{source}\t{joined(cells['features'], ';')}" if source and self.has_features else source

    def source_of(self, line: str) -> str:
        """A user's line as training would have read it. Raises ValueError if it lacks its features."""
        if not self.has_features:
            return line.strip()
        if "\t" not in line:
            raise ValueError("wanted the source, a tab and its features, as in 'walk<tab>V;PST'")
        return "\t".join(part.strip() for part in line.rsplit("\t", 1))

    @property
    def longest_source(self) -> int:
        return max(LONGEST_TEXT, self.params.max_length)

    def require_length(self, tokens: int) -> None:
        if tokens > (limit := self.longest_source):
            raise InputError(
                f"it has {tokens:,} tokens, and the limit is {limit:,}; params.max_length raises it"
            )

    def corpus(self, pairs: Sequence[Pair]) -> PairCorpus:
        return PairCorpus(pairs, encoded(self.tokenizers, pairs), self.tokenizers)

    def batch(self, pairs: Sequence[Pair]) -> PairBatch:
        return self.corpus(pairs).batch(np.arange(len(pairs)))

    # Answers

    def length_limits(self, batch: PairBatch) -> Array:
        """`[B]`, the most tokens that each answer may have."""
        ratio, slack = self.params.length_ratio or 0, self.params.length_slack or 0
        return np.asarray(np.ceil(ratio * (batch.seq_length - 1)) + slack, np.int32)

    def text_of(self, ids: Iterable[int], source: str) -> str:
        """The answer that `ids` spells, where an id past the vocabulary copies a token of `source`."""
        known, ids = self.target.tokens, list(ids)
        copied = self.source.split(source) if max(ids, default=0) >= len(known) else []
        return self.target.join(known[i] if i < len(known) else copied[i - len(known)] for i in ids)

    def as_written(self, target: str) -> str:
        """`target` as the model would have to write it, which can differ in the spaces between words."""
        return target if self.target.unit == "subword" else self.target.join(self.target.split(target))

    def symbols(self, text: str) -> list[str]:
        """A target in the units that edits are counted in: its tokens, or for subwords its words."""
        return text.split() if self.target.unit == "subword" else self.target.split(text)

    def describe(self, row: PairBatch) -> tuple[str, str]:
        """Token by token and from the ids, so that it shows what a model would get."""
        answer = row.answer(row.labels)
        known = np.where(answer < len(self.target.tokens), answer, self.target.unknown)
        tokens = self.source.decode(row.inputs[0, : row.seq_length[0]])
        tokens = [f"[{token[1:]}]" if token[0] == "\t" and self.has_features else token for token in tokens]
        return "·".join(tokens), "·".join(self.target.decode(known))
