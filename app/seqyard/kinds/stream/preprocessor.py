"""From lines of text to one stream of token ids, and back."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from seqyard.data.batch import Array, StepBatch
from seqyard.data.shapes import Shapes
from seqyard.kinds.preprocessor import Preprocessor
from seqyard.kinds.stream.corpus import ids_of, tokens_of
from seqyard.plugin.params import Fraction, TextParams
from seqyard.text import choice
from seqyard.text.one_offs import one_off_words
from seqyard.text.pretrained import PretrainedTokenizer
from seqyard.text.splitter import Splitter, Unit, learn_subwords, shared_subwords
from seqyard.text.tokenizer import FittedTokenizer, Tokenizer
from seqyard.text.vocabulary import END_OF_LINE, Vocabulary
from seqyard.text.words import folded

_LONGEST_EXAMPLE = 10_000  # Characters. A longer line counts as several when rare words are looked for.
_SAMPLE_CONTEXT = {"char": 40, "word": 12, "subword": 12}


class StreamParams(TextParams):
    """What every token stream has."""

    unit: Literal["auto", Unit] = "word"
    min_count: PositiveInt | None = None  # 1 keeps even the words that only one line has.
    num_steps: PositiveInt = 32
    eval_rows: PositiveInt = 16
    valid_fraction: Fraction = 0.1  # Unless it is given, it is lowered for a long text.


class StreamPreprocessor(Preprocessor):
    params: StreamParams

    @property
    def tokenizer(self) -> Tokenizer:
        return self.tokenizers["text"]

    @property
    def is_pretrained(self) -> bool:
        return isinstance(self.tokenizer, PretrainedTokenizer)

    @property
    def banned_answers(self) -> tuple[int, ...]:
        """The classes that `predict` never writes."""
        return self.tokenizer.unknown, self.tokenizer.end

    def use_tokenizer(self, path: Path, prefix: str) -> None:
        self.tokenizers["text"] = PretrainedTokenizer(path)

    def new_tokenizer(self, lines: list[str]) -> Tokenizer:
        params, characters = self.params, sum(map(len, lines))
        unit = choice.unit_for_stream(characters) if params.unit == "auto" else params.unit
        form = choice.form_for(lines, unit) if params.normalization == "auto" else params.normalization
        size = params.vocab_size or choice.subword_count(characters)
        subwords = learn_subwords(choice.sample(lines), size, form) if unit == "subword" else None
        examples = (
            line[at : at + _LONGEST_EXAMPLE] for line in lines for at in range(0, len(line), _LONGEST_EXAMPLE)
        )
        if subwords and params.min_count != 1:
            subwords = shared_subwords(subwords, examples, form)
        splitter = Splitter(unit, form, None, subwords)
        counts = Counter(dict.fromkeys(splitter.all_pieces(), 0))
        counts.update(tokens_of(splitter.split, lines, END_OF_LINE))
        if subwords:
            return FittedTokenizer(splitter, Vocabulary.from_counts(counts))
        one_offs = (
            one_off_words(map(splitter.split, examples)) if unit == "word" and params.min_count != 1 else {}
        )
        kept = {token: count for token, count in counts.items() if folded(token) not in one_offs}
        return FittedTokenizer(
            splitter, Vocabulary.from_counts(kept, most=params.vocab_size, min_count=params.min_count or 1)
        )

    def encode(self, lines: Iterable[str]) -> Array:
        return ids_of(self.tokenizer, lines)

    def decode(self, ids: Iterable[int]) -> str:
        lines: list[list[str]] = [[]]
        end = self.tokenizer.tokens[self.tokenizer.end]
        for token in self.tokenizer.decode(ids):
            if token == end:
                lines.append([])
            else:
                lines[-1].append(token)
        return "\n".join(map(self.tokenizer.join, lines))

    def describe(self, row: StepBatch) -> tuple[str, str]:
        return self.decode(row.inputs[0]), self.decode(row.answer(row.labels))

    def opening(self, ids: Sequence[int]) -> list[int]:
        """What a model reads in order to continue `ids`, which begin a line.

        A pretrained model gets no line end first, but any token that its tokenizer begins a text with.
        """
        own = self.tokenizer
        return ([*own.begin, *ids] if isinstance(own, PretrainedTokenizer) else [own.end, *ids]) or [own.end]

    def question(self, line: str, shapes: Shapes) -> StepBatch:
        """A batch of one that asks for the line's next token."""
        return self._question(self.encode([line])[:-1], -1)

    def format(self, answer: Array, line: str) -> str:
        return self.decode(answer)

    def samples(self, batches: Sequence[StepBatch], count: int) -> list[tuple[str, StepBatch]]:
        """The beginnings of the first lines, each up to a known token."""
        stream = np.concatenate([batch.inputs[0][batch.labels[0, :, 0] >= 0] for batch in batches])
        longest = _SAMPLE_CONTEXT[self.tokenizer.unit]
        shown = []
        for line in np.split(stream, np.flatnonzero(stream == self.tokenizer.end) + 1):
            known = np.flatnonzero(~np.isin(line[1 : longest + 1], self.banned_answers)) + 1
            if len(known):
                context, token = line[: known[-1]], line[known[-1]]
                shown.append((self.decode(context), self._question(context, token)))
            if len(shown) == count:
                break
        return shown

    def _question(self, context: Array, next_token: int) -> StepBatch:
        """`context` as the start of a line, with only the last step asked."""
        inputs = np.array([self.opening(context.tolist())], np.int32)
        labels = np.full((*inputs.shape, 1), -1, np.int32)
        mask = np.zeros(labels.shape, np.float32)
        labels[0, -1], mask[0, -1] = next_token, 1
        return StepBatch.of(inputs, np.array([inputs.shape[1]], np.int32), labels, mask)
