"""Telling a wide table's channels and steps from its column names, such as `t0`, `ax_17` or `t3_ch2`."""

import re
from collections import defaultdict
from collections.abc import Iterable

ONLY_CHANNEL = "value"  # The name of a channel whose columns tell only their step

_NUMBER = re.compile(r"((?:^-?|(?<![a-su-z\d.]))\d+\.\d+|^-\d+|\d+)")
_STEP_WORD = re.compile(r"(?<![a-z])(t|time|step|time_?step|lag|sample|frame)[-_ =.]?$")
_CHANNEL_WORD = re.compile(r"(?<![a-z])(ch|chan|channel|dim|sensor|axis)[-_ =.]?$")


def step_columns(names: Iterable[str]) -> dict[str, list[str]]:
    """For each channel, those of `names` that differ only in a number, in the order of time."""
    alike = defaultdict(list)
    for name in names:
        if len(parts := _NUMBER.split(name)) > 1:  # Text, number, text, ...
            alike[tuple(parts[::2])].append(parts)
    channels: dict[str, list[tuple[float, str]]] = defaultdict(list)
    for group in alike.values():
        at = _step_place(group)
        for parts in group:
            rest = _STEP_WORD.sub("", "".join(parts[:at])) + "".join(parts[at + 1 :])
            channel = re.sub(r"[\W_]+", "_", rest).strip("_") or ONLY_CHANNEL
            channels[channel].append((float(parts[at]), "".join(parts)))
    return {channel: _in_order(steps) for channel, steps in channels.items() if len(steps) > 1}


def names_steps(name: str) -> bool:
    """As `t3` and `3` do."""
    before = _NUMBER.split(name)[0]
    return not before or bool(_STEP_WORD.search(before))


def names_channels(name: str) -> bool:
    """As `ch3` does."""
    before, *rest = _NUMBER.split(name)
    return len(rest) == 2 and bool(_CHANNEL_WORD.search(before))


def _step_place(group: list[list[str]]) -> int:
    """Which of the numbers in some names counts the steps. The others belong to the channel's name."""

    def evidence(at: int) -> tuple[bool, bool, bool, int, int]:
        before, count = group[0][at - 1], len({parts[at] for parts in group})
        return count > 1, bool(_STEP_WORD.search(before)), not _CHANNEL_WORD.search(before), count, at

    return max(range(1, len(group[0]), 2), key=evidence)


def _in_order(steps: list[tuple[float, str]]) -> list[str]:
    """Lags count down to the present, so columns that all fall keep their order."""
    return [name for _, name in (steps if steps == sorted(steps, reverse=True) else sorted(steps))]
