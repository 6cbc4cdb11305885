"""From spans by character offset to a tag for each token, and what is lost on the way."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

from seqyard.data.reading import listed, warn
from seqyard.errors import InputError
from seqyard.kinds.tag.spans import OUTSIDE
from seqyard.kinds.tag.splitting import Token

# Past both of these, the spans that cut tokens are no slips: their offsets are counted in another way.
_MOST_CUT, _MOST_CUT_SHARE = 10, 0.3


class Offsets(NamedTuple):
    start: int
    end: int  # Past its last character
    label: str


def checked_offsets(text: str, span: Any) -> Offsets:
    """Without any white space at its edges. Raises TypeError or ValueError."""
    if len(span) != 3 or not (isinstance(span[0], Integral) and isinstance(span[1], Integral)):
        raise TypeError
    start, end, label = int(span[0]), int(span[1]), str(span[2])
    if not 0 <= start <= end <= len(text):
        raise ValueError(f"the span {label} is from {start} to {end}, in a text of {len(text):,} characters.")
    start = end - len(text[start:end].lstrip())
    return Offsets(start, start + len(text[start:end].rstrip()), label)


@dataclass
class Alignment:
    """Tags the tokens of one split's texts, and gathers the spans that tags cannot express."""

    spans: int = 0
    cut: list[str] = field(default_factory=list)
    overlapping: list[str] = field(default_factory=list)

    def tags(self, text: str, tokens: Sequence[Token], spans: Sequence[Offsets], where: str) -> list[str]:
        """In BIO. A span takes every token that it touches. Of two that share one, the longer is kept."""
        starts, ends = [token.start for token in tokens], [token.end for token in tokens]
        tags, shown = [OUTSIDE] * len(tokens), [""] * len(tokens)
        for start, end, label in sorted(set(spans), key=lambda span: (span.start - span.end, span)):
            first, stop = bisect_right(ends, start), bisect_left(starts, end)
            own = f"{label} {text[start:end][:40]!r}"
            self.spans += 1
            if start == end or first >= stop:
                self.cut.append(f"{where}: {own} has no token")
            elif other := next(filter(None, shown[first:stop]), None):
                self.overlapping.append(f"{where}: {own} overlaps {other}")
            else:
                if (starts[first], ends[stop - 1]) != (start, end):
                    self.cut.append(f"{where}: {own} becomes {text[starts[first] : ends[stop - 1]][:60]!r}")
                tags[first:stop] = [f"B-{label}", *[f"I-{label}"] * (stop - first - 1)]
                shown[first:stop] = [own] * (stop - first)
        return tags

    def report(self) -> None:
        if len(self.cut) > max(_MOST_CUT, _MOST_CUT_SHARE * self.spans):
            raise InputError(
                f"{len(self.cut):,} of {self.spans:,} spans cut a token, such as {listed(self.cut, 3)}. "
                "Offsets should count characters from 0, and a span's end is one past its last character."
            )
        if self.cut:
            warn(f"spans that cut a token are moved to whole tokens: {listed(self.cut, 10)}.")
        if self.overlapping:
            warn(f"of spans that overlap, only the longer is used: {listed(self.overlapping, 10)}.")
