"""Tasks whose plugin yields lines of text, which are modelled as one stream of words."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from seqyard.errors import InputError
from seqyard.tasks.adapters import Seeder
from seqyard.tasks.batch import Array, Batch
from seqyard.tasks.data import TaskData
from seqyard.tasks.params import StreamParams
from seqyard.tasks.shapes import Shapes
from seqyard.text.tokens import SplitTokensDecoder
from seqyard.text.vocabulary import END_OF_LINE, UNKNOWN, Vocabulary
from seqyard.text.windows import ptb_producer, scoring_windows

# Each row of an evaluation starts with no context. With rows this long, that hardly shows.
_SHORTEST_EVAL_ROW = 4096
_SHOWCASE_CONTEXT = 12
_SPLITTER = SplitTokensDecoder(delimiter=None, append_token=END_OF_LINE)


class StreamData(TaskData):
    params: StreamParams
    vocabulary: Vocabulary
    _train_ids: Array

    def prepare(self, seed: int, eval_examples: int) -> tuple[Shapes, list[Batch]]:
        # The text is read twice so that only its ids are ever held.
        self.vocabulary = Vocabulary.from_tokens(self._tokens("train"))
        self._train_ids = self._ids("train")
        next(self.training_batches(seed))  # Refuses a text that is shorter than one batch.
        size = len(self.vocabulary)
        shapes = Shapes(features=None, tokens=size, outputs=1, classes=size, stream=True)
        return shapes, self.evaluation_batches("valid", eval_examples)

    def training_batches(self, seed: int) -> Iterator[Batch]:
        while True:
            yield from _batches(ptb_producer(self._train_ids, self.params.batch_size, self.params.num_steps))

    def evaluation_batches(self, split: str, examples: int) -> list[Batch]:
        ids = self._ids(split)
        rows = max(1, min(self.params.eval_rows, len(ids) // _SHORTEST_EVAL_ROW))
        return list(_batches(scoring_windows(ids, rows, self.params.num_steps)))

    def parse(self, line: str, shapes: Shapes) -> Batch:
        """The question is the line's next word."""
        return self._question(self.vocabulary.encode(_words(line)[:-1]), -1)

    def format(self, answer: Array, line: str) -> str:
        return " ".join(self.vocabulary.decode(answer))

    def showcase(self, batches: Sequence[Batch], count: int) -> list[tuple[str, Batch]]:
        """The beginnings of the first lines, each up to a known word."""
        stream = np.concatenate([batch.inputs[0][batch.labels[0, :, 0] >= 0] for batch in batches])
        ends = np.flatnonzero(stream == self.vocabulary.ids[END_OF_LINE])
        shown = []
        for line in np.split(stream, ends + 1):
            known = np.flatnonzero(~np.isin(line[1 : _SHOWCASE_CONTEXT + 1], self.banned_answers())) + 1
            if len(known):
                context, word = line[: known[-1]], line[known[-1]]
                shown.append((self.format(context, ""), self._question(context, word)))
            if len(shown) == count:
                break
        return shown

    def class_counts(self) -> Array:
        return np.bincount(self._train_ids, minlength=len(self.vocabulary))

    def banned_answers(self) -> tuple[int, ...]:
        return self.vocabulary.ids[UNKNOWN], self.vocabulary.ids[END_OF_LINE]

    def _question(self, context: Array, next_word: int) -> Batch:
        """`context` as the start of a line, with only the last step asked."""
        inputs = np.array([[self.vocabulary.ids[END_OF_LINE], *context]], np.int32)
        labels = np.full((*inputs.shape, 1), -1, np.int32)
        mask = np.zeros(labels.shape, np.float32)
        labels[0, -1], mask[0, -1] = next_word, 1
        return Batch(inputs, np.array([inputs.shape[1]], np.int32), labels, mask)

    def _tokens(self, split: str) -> Iterator[str]:
        Seeder(["train", "valid", "test"].index(split)).seed(0)
        lines = self.task.input_fn(self.paths(split), self.params, split == "train")
        wanted = f"the stream task '{self.task.name}' ({self.task.origin}) should yield lines of text"
        if isinstance(lines, str) or not isinstance(lines, Iterable):
            raise InputError(f"{wanted}; it returned a {type(lines).__name__}.")
        for line in lines:
            if not isinstance(line, str):
                raise InputError(f"{wanted}; it yielded a {type(line).__name__}.")
            yield from _words(line)

    def _ids(self, split: str) -> Array:
        ids = self.vocabulary.encode(self._tokens(split))
        if (ids == self.vocabulary.ids.get(END_OF_LINE, -1)).all():
            files = ", ".join(self.paths(split)) or "no --data was given"
            raise InputError(f"the {split} split of '{self.task.name}' has no words ({files}).")
        return ids


def _words(line: str) -> list[str]:
    """The line's words and `<eos>`."""
    tokens: list[str] = _SPLITTER.decode(unicodedata.normalize("NFC", line), ["tokens"])[0]
    return tokens


def _batches(windows: Iterable[tuple[Array, Array]]) -> Iterator[Batch]:
    for number, (x, y) in enumerate(windows):
        lengths = np.full(len(x), x.shape[1], np.int32)
        yield Batch(x, lengths, y[..., None], (y[..., None] >= 0).astype(np.float32), continues=number > 0)
