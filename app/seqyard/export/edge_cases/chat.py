"""Made-up chats."""

from collections.abc import Iterator
from typing import Any

from seqyard.export.edge_cases.base import Case, EdgeCases, Signatures
from seqyard.kinds.protocols import Choice

_ANSWER = 6  # Tokens
_LONGEST = 319  # A prompt of so many tokens is read in two parts, and its answer makes the cache grow.


class ChatCases(EdgeCases):
    """A case is the ids of some prompts."""

    def cases(self) -> Iterator[Case]:
        own = self.data.tokenizer
        room = min(_LONGEST, own.context - 1)
        usual = own.prompt([{"role": "user", "content": "Qzx 975 ǆ語🦓"}])[-room:]
        drawn = self.rng.integers(len(own.tokens), size=room).tolist()
        yield Case("a short chat", [usual])
        yield Case(
            "chats of mixed lengths",
            [[*usual[:2], *drawn[:count], *usual[2:]][:room] for count in (9, 1, 17, 3)],
        )
        yield Case(f"a chat of {room:,} tokens", [[*drawn, *usual][-room:]])

    def answers(self, predictor: Any, given: list[list[int]]) -> list[Choice]:
        return [(answer.text, answer.score) for answer in predictor.greedy(given, _ANSWER)]

    def served(self, signatures: Signatures, given: Any) -> list[Choice]:
        raise NotImplementedError("a chat model has no SavedModel")
