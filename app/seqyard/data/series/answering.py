"""The sequences to answer: in a file, in lines, in a frame or in an array."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from seqyard.data import frames
from seqyard.data.batch import Array
from seqyard.data.files import read_lines
from seqyard.data.names import JSON_SUFFIXES, PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, suffix_of
from seqyard.data.series.bare import is_label_last
from seqyard.data.series.cells import as_sequence, column_names, is_header, is_value, split_numbers
from seqyard.data.series.files import read_unlabelled
from seqyard.data.series.roles import Roles
from seqyard.data.series.series import LONGEST_LINE, Series, side_by_side
from seqyard.data.series.tables import nested_values, numbers
from seqyard.data.series.ts_files import COMMENTS, read_ts, ts_parts, ts_values
from seqyard.data.tables.answers import Answering, write_records
from seqyard.data.tables.cells import Layout
from seqyard.data.tables.in_memory import CsvLines, Rows
from seqyard.data.tables.writers import unused_name
from seqyard.data.values.numbers import certain_mark
from seqyard.errors import InputError


@dataclass
class SeriesReader:
    """It takes the training data's layout, and any other that leaves no doubt.

    Attributes:
        known: the training table's columns, if it was a table.
        steps: the training sequences' length, if all had the same.
        is_label: whether a cell spells one of the labels.
    """

    known: Roles | None
    layout: Layout
    channels: int
    steps: int | None
    is_label: Callable[[str], bool]

    def read(self, given: Any) -> Iterator[Series]:
        if isinstance(given, Path):
            if suffix_of(given) in (*JSON_SUFFIXES, *PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES):
                return read_unlabelled(given, self.layout, self.known)
            lines = read_lines(given, self.layout.encoding, longest=LONGEST_LINE)
            return self._of_lines(lines, given)
        if (frame := frames.as_frame(given)) is not None:
            if list(frame.columns) == list(range(len(frame.columns))):
                return self.read(frame.to_numpy())
            return self._of_rows(frames.readable(frames.index_as_columns(frame)[0]))
        head = list(islice(rest := iter(given), 1))
        items = chain(head, rest)
        if all(isinstance(first, str) for first in head):
            return self._of_lines(items)
        if isinstance(head[0], Mapping) or hasattr(head[0], "_asdict"):
            return self._of_rows(list(items))
        return (self._of_item(item, number) for number, item in enumerate(items, 1))

    def of_line(self, line: str, where: str) -> Series:
        """A sequence that stands in one line, as a row of the training table or as in a `.ts` file."""
        text, parts = line.strip(), ts_parts(line.strip())
        if not text:
            return Series(np.zeros((0, self.channels)))
        if len(parts) > 1 and all(map(is_value, _first_values(parts[:-1]))):
            has_label = len(parts) == self.channels + 1 and "," not in parts[-1]
            if has_label or (len(parts) == self.channels and parts[-1]):
                return Series(ts_values(parts[: self.channels], where), name=line)
        nested = as_sequence(text) if text.startswith("[") or self.channels > 1 else None
        if nested and (isinstance(nested[0], list) or text.startswith("[")):
            return Series(self._upright(nested_values(nested, where, None).T), name=line)
        return self._of_cells(self._cells(line), where)._replace(name=line)

    def _of_rows(self, rows: Any) -> Iterator[Series]:
        return read_unlabelled(Rows(rows), Layout(), self.known) if len(rows) else iter(())

    def _of_lines(self, lines: Iterator[str], path: Path | None = None) -> Iterator[Series]:
        """Unless they begin as a table or a `.ts` file does, each is answered as soon as it has come."""
        head: list[str] = []
        for line in lines:
            head.append(line)
            if line.strip() and not line.lstrip().startswith(COMMENTS):
                break
        first, every = "".join(head[-1:]).strip(), chain(head, lines)
        if first.startswith("@"):
            yield from read_ts(str(path or "the input"), every)
        elif first.startswith("{"):
            yield from self._of_rows([_json_row(line) for line in every if line.strip()])
        elif first and self._begins_a_table(first):
            layout = replace(self.layout, separator=self.layout.separator or _separator(first))
            yield from read_unlabelled(path or CsvLines(every), layout, self.known)
        else:
            for number, line in enumerate(every, 1):
                series = self.of_line(line, f"{path}, line {number}" if path else f"line {number}")
                yield series._replace(cells={"line": number})

    def _begins_a_table(self, line: str) -> bool:
        cells, known = self._cells(line), self.known
        if line.startswith(("(", "[")) or any(map(as_sequence, cells)):
            return False
        if known and known.shape == "long" and not known.has_header and ":" not in line:
            return len(known.header) - len(cells) in (0, 1)
        words = [cell for cell in cells if not is_value(cell) and ":" not in cell]
        if known and known.has_header and len(cells) > 1 and set(column_names(cells)) <= set(known.header):
            return bool(words) or len(cells) in self._places
        if len(cells) - len(words) == self.steps or not all(map(self.is_label, words)):  # As in 0,1,2,label
            return is_header(cells, []) or 2 * len(words) > len(cells) > 1
        return False

    def _cells(self, line: str) -> list[str]:
        separator = self.layout.separator or _separator(line)
        if separator is None:
            return split_numbers(line)
        return next(csv.reader([line], delimiter=separator)) if '"' in line else line.split(separator)

    def _of_item(self, item: Any, number: int) -> Series:
        """An array or a list, from Python."""
        where = f"sequence {number}"
        try:
            values = np.array(item, np.float64)
        except (TypeError, ValueError):
            values = np.zeros(())
        is_row = values.ndim == 1 and (self.channels > 1 or self._holds_a_row(len(values)))
        if isinstance(item, Iterable) and (is_row or not values.ndim):
            cells = list(map(_as_cell, item))
            return self._of_cells(cells, where)._replace(cells={"row": number})
        if values.ndim not in (1, 2) or np.isinf(values).any():
            raise InputError(
                f"{where}: wanted finite numbers [steps] or [channels, steps]; found {item!r:.60}."
            )
        return Series(self._upright(values) if values.ndim == 2 else values[:, None], cells={"row": number})

    def _holds_a_row(self, size: int) -> bool:
        known = self.known
        return bool(known and known.shape == "wide" and not known.has_header and size == len(known.header))

    def _upright(self, values: Array) -> Array:
        """`[T, C]`. The axis that is as long as there are channels holds them."""
        fits = [size == self.channels for size in values.shape]
        steps_first = fits[1] if fits[0] != fits[1] else bool(self.known and self.known.steps_first)
        return values if steps_first else values.T

    def _of_cells(self, cells: Sequence[str], where: str) -> Series:
        known = self.known
        decimal = certain_mark(cells) or (known.decimal if known else None)
        if known and (places := self._places.get(len(cells))) is not None:
            values = numbers([cells[at] for at in places.ravel()], lambda _: where, decimal)
            return Series(values.reshape(places.shape), channels=known.channels)
        if held := [items for items in map(as_sequence, cells) if items]:
            found = [nested_values(items, where, known.steps_first if known else None) for items in held]
            return Series(side_by_side([channel for values in found for channel in values.T]))
        if self.channels > 1:
            raise InputError(
                f"{where}: found {len(cells):,} values in a row, and the model reads {self.channels} "
                "channels. Give the table with its header, or put commas between a channel's values and a "
                "colon between channels, as in 1,2,3:4,5,6."
            )
        return Series(numbers(self._without_label(cells), lambda _: where, decimal)[:, None])

    def _without_label(self, cells: Sequence[str]) -> Sequence[str]:
        """A number is a label only where training had one, or in a row that is one cell too long."""
        known = self.known
        is_bare = known is not None and known.shape == "wide" and not known.has_header
        for end, rest in ((0, cells[1:]), (-1, cells[:-1])):
            is_usual = known and is_bare and is_label_last(known) == bool(end)
            may_be_one = is_usual or len(rest) == self.steps or not is_value(cells[end])
            if rest and may_be_one and self.is_label(cells[end]):
                return rest
        return cells

    @cached_property
    def _places(self) -> dict[int, Array]:
        """Where the values `[T, C]` stand in a wide row, by its width: whole, unlabelled, or values alone."""
        if not (known := self.known) or known.shape != "wide" or known.is_ragged or known.channel:
            return {}
        channels = list(known.value_columns(known.header).values())
        values = set(chain(*channels))
        headers = (
            known.header,
            [name for name in known.header if name != known.target],
            [name for name in known.header if name in values],
        )
        found = ({name: at for at, name in enumerate(header)} for header in headers)
        return {len(at): np.array([[at[name] for name in own] for own in channels]).T for at in found}


def answer_series(
    read: Callable[[], Iterable[Any]], answer: Answering, frame: Any, target: Path | None
) -> Any:
    """A row for each sequence: in the new file `target`, or else in a frame like `frame`.

    Args:
        read: gives the sequences' lines, each with the `cells` that stand before its answer.
        answer: yields the cells to add for each of those.
    """

    def answered() -> tuple[list[Any], list[Mapping[str, Any]]]:
        return (lines := list(read())), list(answer(lines))

    def records(lines: Sequence[Any], answers: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        return [
            {**line.cells, **{unused_name(key, line.cells): cell for key, cell in cells.items()}}
            for line, cells in zip(lines, answers, strict=True)
        ]

    if target:
        return write_records(target, lambda: records(*answered()))
    lines, answers = answered()
    if len(lines) == len(frame):
        return frames.with_answers(frame, answers)
    return frames.continuing(frame, records(lines, answers))


def _as_cell(value: Any) -> str:
    if isinstance(value, np.ndarray | list | tuple):
        return json.dumps(value, default=lambda part: part.tolist())
    return "" if value is None else str(value)


def _separator(line: str) -> str | None:
    return next((mark for mark in "\t;," if mark in line.strip()), None)


def _first_values(channels: Sequence[str]) -> Iterator[str]:
    return ("0" if channel.startswith("(") else channel.partition(",")[0].strip() for channel in channels)


def _json_row(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        raise InputError(f"wanted a JSON object in each line; found {line[:40]!r}.") from None
