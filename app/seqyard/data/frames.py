"""pandas and polars frames, on the way in and on the way out. It imports neither library."""

import datetime
import sys
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from seqyard.data.rows import as_line, as_records
from seqyard.data.tables.table import folded
from seqyard.data.tables.writers import unused_name
from seqyard.errors import InputError

Records = Sequence[Mapping[str, Any]]


def as_frame(given: Any) -> Any:
    """A frame itself, or a series as a frame of one column. For anything else, None."""
    frame = given.to_frame() if hasattr(given, "to_frame") else given
    return frame if _is_pandas(frame) or hasattr(frame, "iter_rows") else None


def readable(frame: Any) -> Any:
    """With periods as their first moments, and as text what no file can hold, such as a UUID."""
    if not _is_pandas(frame):
        return frame
    frame = frame.copy(deep=False)
    for at, dtype in enumerate(frame.dtypes):
        if dtype.kind in "Oc" and not _library(frame).api.types.is_string_dtype(frame.iloc[:, at]):
            cells = list(map(_readable_cell, frame.iloc[:, at]))
            frame.isetitem(at, _library(frame).Series(cells, frame.index, object))
    return frame


def index_as_columns(frame: Any) -> tuple[Any, list[Any]]:
    """With a column for each level of its index that has a name or holds times, and those columns' names."""
    if not _is_pandas(frame):
        return frame, []
    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    named = {level.name or "date": level for level in levels if level.name or _holds_times(level)}
    flat = frame.reset_index(drop=True)
    for name in [name for name in reversed(named) if name not in flat.columns]:
        flat.insert(0, name, named[name].array)
    return flat, list(named)


def for_training(data: Any) -> Any:
    """Each frame as it is read. Its index counts if only that has times, and the rows are not texts."""
    if isinstance(data, Mapping):
        return {split: for_training(given) for split, given in data.items()}
    if not _is_pandas(data):
        return data
    flat, levels = index_as_columns(data := readable(data))
    if not any(_holds_times(flat[name]) for name in levels) or any(
        _holds_times(own) for _, own in data.items()
    ):
        return data
    words = data.select_dtypes(exclude=["number", "bool"]).astype(str)
    return data if (words.nunique() > len(words) / 2).any() else readable(flat)


def with_answers(frame: Any, answers: Records) -> Any:
    """A copy of `frame`, with a column for each key of its rows' `answers`."""
    names, columns = list(map(str, frame.columns)), {}
    for key, values in ({"answer": [None] * len(answers)} | _columns(answers)).items():
        names.append(unused_name(key, names))
        columns[names[-1]] = _column(frame, values)
    return frame.assign(**columns) if _is_pandas(frame) else frame.with_columns(**columns)


def continuing(frame: Any, rows: Records) -> Any:
    """The `rows` that follow `frame`. Their times and ids have its types, and are the index if its are."""
    flat, levels = index_as_columns(frame)
    given, columns = {folded(str(name)): name for name in flat.columns}, {}
    for key, values in _columns(rows).items():
        if all(isinstance(value, float | None) for value in values):
            columns[key] = _column(frame, values, float)
        elif folded(key) in given:
            columns[key] = _column(frame, *_as_in(flat[given[folded(key)]], values))
        else:
            columns[key] = _column(frame, values)
    made = _library(frame).DataFrame(columns)
    index = [key for level in levels for key in columns if folded(key) == folded(str(level))]
    return made.set_index(index) if index else made


def _columns(records: Records) -> dict[str, list[Any]]:
    keys = dict.fromkeys(chain.from_iterable(records))
    return {key: [record.get(key) for record in records] for key in keys}


def _is_pandas(frame: Any) -> bool:
    return hasattr(frame, "itertuples")


def _holds_times(column: Any) -> bool:
    return bool(column.dtype.kind == "M" or str(column.dtype).startswith("period"))


def _readable_cell(cell: Any) -> Any:
    if hasattr(cell, "start_time"):
        return cell.start_time
    try:
        as_records("", [[cell]])
    except InputError:
        return str(cell)
    return cell


def _library(frame: Any) -> Any:
    return sys.modules["pandas" if _is_pandas(frame) else "polars"]


def _column(frame: Any, values: list[Any], dtype: Any = None) -> Any:
    """For a frame like this one. None is a missing value, and does not turn whole numbers into floats."""
    library, types = _library(frame), {type(value) for value in values if value is not None}
    if not _is_pandas(frame):
        if types & {list, dict}:  # A series would take the fields of its first value for all.
            return library.DataFrame([{"cell": value} for value in values], infer_schema_length=None)["cell"]
        return library.Series(values, dtype=str if dtype is None and not types else dtype, strict=False)
    if dtype is None and None in values and types in ({int}, {bool}):
        return library.array(values)
    return library.Series(values, dtype=dtype).array


def _as_in(column: Any, values: list[Any]) -> tuple[list[Any], Any]:
    """Written times or ids as `column` holds them, and its type, if that can hold them."""
    cells = {as_line(_readable_cell(cell)): cell for cell in dict.fromkeys(column)}
    sample = next(cell for text, cell in cells.items() if text)
    if isinstance(sample, datetime.date):
        times = [_time_like(sample, datetime.datetime.fromisoformat(text)) for text in values]
        return times, None if str(column.dtype) == "category" else column.dtype
    if hasattr(sample, "start_time"):  # pandas's periods
        return [type(sample)(text, sample.freq) for text in values], None
    return ([cells[text] for text in values], column.dtype) if set(values) <= set(cells) else (values, None)


def _time_like(sample: datetime.date, moment: datetime.datetime) -> datetime.date:
    if not isinstance(sample, datetime.datetime):
        return moment.date()
    if moment.tzinfo:
        return moment.astimezone(sample.tzinfo)
    return sample.replace(*moment.timetuple()[:6], moment.microsecond)  # In its zone, if it has one
