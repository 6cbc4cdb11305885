"""For the tests of a plugin."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from seqyard.config.layers import Overrides
from seqyard.errors import InputError
from seqyard.plugin.discovery import Paths
from seqyard.runs.settings import Config, Data, data_entries, open_data
from seqyard.startup import load_engine

if TYPE_CHECKING:
    from seqyard.api.check import Verdict

_HALF_A_FOURTH_PLACE = 0.5e-4


class TaskFailed(InputError, AssertionError):
    """A task breaks the plugin contract. `verdicts` holds those of all the checks."""

    def __init__(self, name: str, found: list["Verdict"]) -> None:
        failed = [f"  {verdict.check}: {verdict.detail}" for verdict in found if verdict.status == "failed"]
        subject = "a mixer" if any(line.startswith("  mixer ") for line in failed) else f"the task '{name}'"
        super().__init__("\n".join([f"{subject} failed its check:", *failed]))
        self.verdicts = found


def check_task(
    name: str | None = None,
    *,
    config: Config = None,
    data: Data = (),
    overrides: Overrides = (),
    plugins: Paths = (),
) -> list["Verdict"]:
    """What `seqyard check` runs; the arguments are those of `train`. Raises `TaskFailed` if a check fails."""
    with data_entries(data) as (entries, _):
        settings, opener = open_data(name, config, entries, overrides, plugins)
        load_engine()  # Before any data is read, as in training, so that TensorFlow's generator is seeded.
        from seqyard.api.check import verdicts

        found = list(verdicts(settings, opener))
    if any(verdict.status == "failed" for verdict in found):
        raise TaskFailed(settings.task, found)
    return found


def assert_dataset_matches(
    dataset: Iterable[Any], truth: Mapping[Any, Sequence[Any]], batch_size: int | None = None
) -> None:
    """Compares an iterable or a `tf.data.Dataset` with each column's expected rows.

    Floats must agree to 4 places, and all else exactly. Columns that `truth` does not name are ignored.

    Args:
        dataset: its elements are mappings of columns. A pair `(features, y)` is its features and `y`, and
            any other tuple has the columns 0, 1, ...
        batch_size: if it is batched, the rows in each batch but the last.
    """
    counts = {column: len(rows) for column, rows in truth.items()}
    if len(set(counts.values())) != 1:
        raise InputError(f"truth should have columns with as many rows each; found {counts}.")
    wanted, seen = max(counts.values()), 0
    for row in _rows(dataset, list(truth), batch_size):
        if seen == wanted:
            raise AssertionError(f"too many rows: wanted {wanted}, and row {seen} is {row}")
        for column, found in row.items():
            if not _same(found, expected := _plain(truth[column][seen])):
                raise AssertionError(f"row {seen}, column {column!r}: found {found!r}, wanted {expected!r}")
        seen += 1
    if seen < wanted:
        raise AssertionError(f"too few rows: wanted {wanted}, found {seen}; row {seen} is missing")


def _rows(dataset: Iterable[Any], columns: list[Any], batch_size: int | None) -> Iterator[dict[Any, Any]]:
    seen = 0
    for element in dataset:
        if not isinstance(element, Mapping):
            is_pair = len(element) == 2 and isinstance(element[0], Mapping)
            element = {**element[0], "y": element[1]} if is_pair else dict(enumerate(element))
        if missing := [column for column in columns if column not in element]:
            raise AssertionError(f"row {seen}, column {missing[0]!r}: it is missing; found {list(element)}")
        values = {column: _plain(element[column]) for column in columns}
        if batch_size is None:
            values = {column: [value] for column, value in values.items()}
        sizes = {column: len(rows) if isinstance(rows, list) else 0 for column, rows in values.items()}
        for column, size in sizes.items():
            if size != max(sizes.values()) or not 0 < size <= (batch_size or 1):
                raise AssertionError(
                    f"row {seen}, column {column!r}: its batch has {size} rows, not {batch_size}"
                )
        if seen % (batch_size or 1):
            raise AssertionError(f"row {seen}: the batch before it has fewer than {batch_size} rows")
        yield from (dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True))
        seen += max(sizes.values())


def _plain(value: Any) -> Any:
    """Nested lists of Python's own values."""
    if hasattr(value, "to_list"):  # A ragged tensor
        return value.to_list()
    if hasattr(value, "__array__"):
        value = np.asarray(value).tolist()
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def _same(found: Any, wanted: Any) -> bool:
    if isinstance(found, list) and isinstance(wanted, list):
        return len(found) == len(wanted) and all(map(_same, found, wanted))
    both = found, wanted
    if all(isinstance(one, int | float) for one in both) and any(isinstance(one, float) for one in both):
        return bool(np.isclose(found, wanted, rtol=0, atol=_HALF_A_FOURTH_PLACE, equal_nan=True))
    found, wanted = (one.encode() if isinstance(one, str) else one for one in both)  # TensorFlow's are bytes.
    return bool(found == wanted)
