"""The mapping between tokens and ids."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

END_OF_LINE = "<eos>"
UNKNOWN = "<unk>"


class Vocabulary:
    """`tokens[i]` has the id `i`. A token that is not listed is read as `<unk>`."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = tuple(tokens)
        self.ids = {token: index for index, token in enumerate(self.tokens)}

    @classmethod
    def from_tokens(cls, tokens: Iterable[str]) -> "Vocabulary":
        """Orders by falling count and then by spelling. `<unk>` comes last unless the text holds it."""
        counts = Counter(tokens)
        counts.setdefault(UNKNOWN, 0)
        return cls(sorted(counts, key=lambda token: (-counts[token], token)))

    def encode(self, tokens: Iterable[str]) -> NDArray[np.int32]:
        unknown = self.ids[UNKNOWN]
        return np.fromiter((self.ids.get(token, unknown) for token in tokens), np.int32)

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.tokens[index] for index in ids]

    def __len__(self) -> int:
        return len(self.tokens)
