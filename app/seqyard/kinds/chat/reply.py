"""An answer that is given out while it is being written."""

from collections.abc import Iterable, Iterator, Sequence

from seqyard.kinds.chat.preprocessor import ChatPreprocessor


class Reply:
    """Iterating over it writes the answer, and gives its text in pieces of whole characters.

    Attributes:
        ids: those written so far, with any end token.
        is_cut: afterwards, whether it reached its length limit, and not an end token or one of `stops`.
    """

    def __init__(
        self, data: ChatPreprocessor, prompt: list[int], tokens: Iterable[int], stops: Sequence[str]
    ) -> None:
        self.prompt, self.ids, self.is_cut = prompt, list[int](), True
        self._data, self._tokens, self._stops = data, tokens, stops

    def __iter__(self) -> Iterator[str]:
        text, given = "", 0
        for token in self._tokens:
            self.ids.append(token)
            text, self.is_cut = self._data.text_of(self.ids), token not in self._data.tokenizer.ends
            if places := [text.index(stop) for stop in self._stops if stop in text]:
                text, self.is_cut = text[: min(places)], False
                break
            if (settled := self._settled(text)) > given:
                yield text[given:settled]
                given = settled
        if text[given:]:
            yield text[given:]

    def _settled(self, text: str) -> int:
        """Where what may yet become a character, a stop or the template's opening begins."""
        text = text.rstrip("\ufffd")
        if self._data.tokenizer.opening.startswith(text):
            return 0
        last = range(max(0, len(text) - max(map(len, self._stops), default=0)), len(text))
        return next((at for at in last if any(stop.startswith(text[at:]) for stop in self._stops)), len(text))
