"""The `.ts` format of aeon and sktime, in which the UCR and UEA archives come.

    @classLabel true walk run
    @data
    0.1,0.4,?,0.2:1.5,1.1,0.9,1.0:walk

A line has each channel's values, and then the label. With `@timeStamps true`, a value is `(time,value)`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.series.series import Series, on_common_times, side_by_side
from seqyard.data.values.numbers import read_numbers
from seqyard.data.values.times import parse_times
from seqyard.errors import InputError

COMMENTS = ("#", "%")
_LABEL_TYPES = {"classlabel": "one", "targetlabel": "number"}
_BETWEEN_CHANNELS = re.compile(r":(?![^()]*\))")  # A time has colons too.
_STAMPED = re.compile(r"\(([^()]*),([^(),]*)\)")


def read_ts(file: str, lines: Iterable[str]) -> Iterator[Series]:
    tags: dict[str, list[str]] = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith(COMMENTS):
            continue
        where = f"{file}, line {number}"
        if line.startswith("@"):
            tag, *words = line.split()
            tags[tag[1:].lower()] = words
            continue
        if "data" not in tags:
            raise InputError(f"{where}: wanted a line with @data before the values; found {line[:40]!r}.")
        parts, label = ts_parts(line), None
        label_type = next((own for tag, own in _LABEL_TYPES.items() if _is_true(tags, tag)), None)
        if label_type:
            label = parts.pop().strip()
            _require_label(label, parts, tags.get("classlabel", [])[1:], where)
        values, cells = ts_values(parts, where), {"line": number, "label": label}
        yield Series(values, None if label == "?" else label, (), file, number, "", cells, label_type)


def ts_parts(line: str) -> list[str]:
    return _BETWEEN_CHANNELS.split(line) if line.startswith("(") else line.split(":")


def ts_values(channels: Sequence[str], where: str) -> Array:
    if not any(channel.lstrip().startswith("(") for channel in channels):
        return side_by_side([_numbers(channel.split(","), where) for channel in channels])
    pairs = [_STAMPED.findall(channel) for channel in channels]
    for channel, found in zip(channels, pairs, strict=True):
        if rest := _STAMPED.sub("", channel).strip(", ?"):
            raise InputError(f"{where}: wanted pairs such as (0,1.5); found {rest[:40]!r}.")
        if len(dict(found)) < len(found):
            raise InputError(f"{where}: a channel has two values for one time.")
    times = parse_times([time.strip() for found in pairs for time, _ in found], lambda _: where).values
    own_times = np.split(times, np.cumsum(list(map(len, pairs)))[:-1])
    values = [_numbers([value for _, value in found], where) for found in pairs]
    return on_common_times(list(zip(own_times, values, strict=True)))


def _numbers(texts: Sequence[str], where: str) -> Array:
    return read_numbers(["" if text == "?" else text for text in texts], lambda _: where, ".")


def _is_true(tags: dict[str, list[str]], tag: str) -> bool:
    return "".join(tags.get(tag, [])[:1]).lower() == "true"


def _require_label(label: str, channels: Sequence[str], listed: Sequence[str], where: str) -> None:
    if not channels or "," in label:
        raise InputError(f"{where}: wanted a colon and a label at its end, as the file's header says.")
    if listed and label.lower() not in ("", "?", *map(str.lower, listed)):
        raise InputError(f"{where}: the label {label[:40]!r} is not among those that @classLabel lists.")
