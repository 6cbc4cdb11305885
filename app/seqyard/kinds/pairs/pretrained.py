"""Pairs for a pretrained encoder and decoder, which has one tokenizer for both sides."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from seqyard.data.shapes import Shapes
from seqyard.kinds.pairs.corpus import Pair, PairBatch
from seqyard.kinds.pairs.dataset import PairDataset
from seqyard.text.choice import sample
from seqyard.text.pretrained import PretrainedTokenizer

_MOST_EPOCHS = 20
_FEW = 0.01


class PretrainedPairDataset(PairDataset):
    """Any features are read as text after the source."""

    def use_tokenizer(self, path: Path, prefix: str) -> None:
        self.tokenizers = {
            "source": PretrainedTokenizer(path, prefix and f"{prefix.rstrip()} "),
            "target": PretrainedTokenizer(path),
        }

    def prepare(self) -> tuple[Shapes, list[PairBatch]]:
        shapes, validation = super().prepare()
        return replace(shapes, more={"unknown": self.tokenizers["target"].unknown}), validation

    @property
    def has_features(self) -> bool:
        return bool(self.fitted.setdefault("features", self._gives_features))

    def usual_steps(self) -> int:
        epoch = self.epoch_steps()
        return max(epoch, min(max(100, _MOST_EPOCHS * epoch), round(35 * math.sqrt(epoch))))

    def _examine(self, others: Mapping[str, Sequence[Pair]]) -> None:
        super()._examine(others)
        target = self.tokenizers["target"]
        texts = [target.split(text) for _, text in sample(self._train.pairs)]
        lacking = [
            [t for t, i in zip(one, target.encode(one), strict=True) if i == target.unknown] for one in texts
        ]
        if len(spoilt := list(filter(None, lacking))) > _FEW * len(texts):
            warnings.warn(
                f"{len(spoilt) / len(texts):.0%} of the training targets have characters that the pretrained "
                f"model cannot write, such as {spoilt[0][0]!r}. Choose another, or train without one.",
                stacklevel=1,
            )
