"""A stream for a pretrained language model, which reads each window by itself."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

import numpy as np

from seqyard.data.batch import Array, StepBatch
from seqyard.errors import InputError
from seqyard.kinds.stream.dataset import StreamDataset
from seqyard.text.pretrained import END_OF_DOCUMENT, PretrainedTokenizer

_MOST_EPOCHS = 5


class PretrainedStreamDataset(StreamDataset):
    def use_tokenizer(self, path: Path, prefix: str) -> None:
        self.tokenizers["text"] = PretrainedTokenizer(path)

    def _corpus_tokenizer(self) -> PretrainedTokenizer:
        assert isinstance(self.tokenizer, PretrainedTokenizer)
        return self.tokenizer.for_corpus()

    def _note_tokens(self, counts: Mapping[str, Array]) -> None:
        """GPT-2 knows every text. The id that would be the unknown token's ends a document."""
        if documents := int(counts["train"][self.tokenizer.unknown]):
            self.fitted["document_end"] = self.tokenizer.unknown
            self.notes.append(f"Documents: {documents:,} in training, each ended by {END_OF_DOCUMENT}")

    def training_batches(self, seed: int, start: int = 0) -> Iterator[StepBatch]:
        """No state is carried, so the windows are shuffled, and each epoch cuts the text at other places."""
        rows, steps, epoch_steps = self.params.batch_size, self.params.num_steps, self.epoch_steps()
        if epoch_steps < 1:
            raise InputError(
                f"one batch takes {rows * (steps + 1):,} tokens, and the training text has "
                f"{len(self._train_ids):,}. Lower training.batch_size or params.num_steps."
            )
        windows = (len(self._train_ids) - 1) // steps
        for epoch in count(start // epoch_steps):
            rng = np.random.default_rng([seed, epoch])
            starts = steps * rng.permutation(windows) + rng.integers(len(self._train_ids) - windows * steps)
            for step in range(max(0, start - epoch * epoch_steps), epoch_steps):
                ids = self._train_ids[starts[step * rows :][:rows, None] + np.arange(steps + 1)]
                lengths, mask = np.full(rows, steps, np.int32), np.ones((rows, steps, 1), np.float32)
                yield StepBatch.of(ids[:, :-1], lengths, ids[:, 1:, None], mask)

    def usual_steps(self) -> int:
        """A style is learnt long before a large text has been read, so this may be less than one pass."""
        epoch = self.epoch_steps()
        return min(_MOST_EPOCHS * epoch, round(10 * math.sqrt(epoch)))

    def opening(self, ids: Sequence[int]) -> list[int]:
        """A prompt is read as it stands, as other libraries read it."""
        return list(ids) or super().opening(ids)
