"""The mapping between tokens and ids."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

END_OF_LINE = "<eos>"
UNKNOWN = "<unk>"
# Their ids where they are reserved.
END_ID, UNKNOWN_ID = 0, 1


class Vocabulary:
    """`tokens[i]` has the id `i`. A token that is not listed is read as `<unk>`.

    With `reserved`, the first two ids are `<eos>` and `<unk>`, and no text maps to them: those
    spellings in the data are words like any other. Without it, they are known by their spelling.
    """

    def __init__(self, tokens: Sequence[str], reserved: bool = False) -> None:
        self.tokens = tuple(tokens)
        self.reserved = reserved
        self.ids = {
            token: index for index, token in enumerate(self.tokens) if not reserved or index > UNKNOWN_ID
        }
        self.end = END_ID if reserved else self.ids[END_OF_LINE]
        self.unknown = UNKNOWN_ID if reserved else self.ids[UNKNOWN]

    @classmethod
    def from_counts(
        cls, counts: Mapping[str, int], *, reserved: bool = False, most: int | None = None, min_count: int = 0
    ) -> "Vocabulary":
        """The `most` commonest tokens, by falling count and then by spelling."""
        special = [END_OF_LINE, UNKNOWN]
        ranked = sorted((t for t in counts if counts[t] >= min_count), key=lambda t: (-counts[t], t))[:most]
        return cls(
            special + ranked if reserved else ranked + [t for t in special if t not in ranked], reserved
        )

    def encode(self, tokens: Iterable[str]) -> NDArray[np.int32]:
        return np.fromiter(map(self.ids.get, tokens, repeat(self.unknown)), np.int32)

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.tokens[index] for index in ids]

    def __len__(self) -> int:
        return len(self.tokens)
