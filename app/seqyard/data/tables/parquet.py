"""Reading Parquet files."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from seqyard.data.compression import expansion_limit, require_within_limit
from seqyard.data.reading import has_first_rules
from seqyard.data.tables.cells import Grid, Row
from seqyard.errors import InputError

_ADVICE = "save it as JSON Lines or CSV"


def read_parquet(path: Path, nested: bool) -> Grid:
    with _opened(path) as file:
        _refuse_expansion(path, file)
        names = _shaped(file.schema_arrow.empty_table(), nested).column_names
        classes = {} if has_first_rules() else _class_names(file.schema_arrow.metadata or {})
    named = {at: classes[name] for at, name in enumerate(names) if name in classes}
    return Grid(_rows(path, nested, named), names, "row", by_hand=False)


def read_arrow(path: Path) -> Any:
    """The whole file as a `pyarrow.Table`, with its own types."""
    with _opened(path) as file:
        _refuse_expansion(path, file)
        return file.read()


def require_pyarrow() -> None:
    """The small install for serving leaves it out."""
    if not find_spec("pyarrow"):
        raise InputError("Parquet needs pyarrow: pip install pyarrow")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    require_pyarrow()
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as raw:
            yield pq.ParquetFile(raw)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"cannot read {path} as Parquet: {str(error).strip().rstrip('.')}.") from None


def _refuse_expansion(path: Path, file: Any) -> None:
    """The footer counts a repeated value once, so the values are also read and measured."""
    import pyarrow.parquet as pq

    groups = [file.metadata.row_group(at) for at in range(file.metadata.num_row_groups)]
    chunks = [[group.column(at) for at in range(group.num_columns)] for group in groups]
    stated = [sum(chunk.total_uncompressed_size + 8 * chunk.num_values for chunk in row) for row in chunks]
    require_within_limit(path, stated, _ADVICE)

    # No value is larger than the group that holds it, so a batch of so many rows is within the limit.
    rows = min(4096, max(1, expansion_limit(path) // max([1, *stated])))
    # But one list may repeat a value any number of times, so there each value is kept only once.
    repeated = {c.path_in_schema for row in chunks for c in row if c.has_dictionary_page}
    lists = [leaf.path for leaf in file.schema if leaf.max_repetition_level and leaf.path in repeated]
    with path.open("rb") as raw:
        compact = pq.ParquetFile(raw, read_dictionary=lists)
        batches = (batch for at in range(len(groups)) for batch in compact.iter_batches(rows, [at]))
        require_within_limit(path, (_size(column) for batch in batches for column in batch.columns), _ADVICE)


def _size(array: Any) -> int:
    """Its bytes, with every repeat of a value counted."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if pa.types.is_dictionary(array.type):
        values = array.dictionary
        is_text = values.type in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())
        return int(pc.sum(pc.binary_length(values).take(array.indices)).as_py() or 0) if is_text else 0
    if pa.types.is_struct(array.type):
        return sum(map(_size, array.flatten()))
    return _size(array.values) if pa.types.is_nested(array.type) else int(array.nbytes)


def _class_names(metadata: Mapping[bytes, bytes]) -> dict[str, list[str]]:
    """The names of the classes in each column that Hugging Face's `datasets` has saved as a `ClassLabel`."""

    def within(feature: Any, column: str) -> Iterator[tuple[str, list[str]]]:
        if isinstance(feature, list):  # An older way to write a list's feature
            feature = feature[0]
        if not isinstance(feature, dict):
            return
        if not isinstance(feature.get("_type"), str):  # A struct
            for key, field in feature.items():
                yield from within(field, f"{column}.{key}" if column else key)
        elif feature["_type"] == "ClassLabel" and feature.get("names"):
            yield column, list(map(str, feature["names"]))
        else:
            yield from within(feature.get("feature"), column)

    return dict(within(json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features"), ""))


def _named(cell: Any, names: Sequence[str]) -> Any:
    """A negative number stands for no label, and so does a list that has one. Raises IndexError."""
    if isinstance(cell, list):
        items = [_named(item, names) for item in cell]
        return None if None in items else items
    return cell if type(cell) is not int else None if cell < 0 else names[cell]


def _rows(path: Path, nested: bool, classes: Mapping[int, Sequence[str]]) -> Iterator[Row]:
    import pyarrow as pa

    number = 0
    with _opened(path) as file:
        for batch in file.iter_batches(4096):
            table = _shaped(pa.Table.from_batches([batch]), nested)
            columns = [_for_python(column).to_pylist() for column in table.columns]
            for at, names in classes.items():
                try:
                    columns[at] = [_named(cell, names) for cell in columns[at]]
                except IndexError:
                    raise InputError(
                        f"{path}: its metadata names {len(names):,} classes for '{table.column_names[at]}', "
                        "and the column has a higher number. Save it again with the right names, or none."
                    ) from None
            for cells in zip(*columns, strict=True):
                number += 1
                yield number, list(cells)


def _for_python(column: Any) -> Any:
    import pyarrow as pa

    if column.type == pa.float32():  # By way of its digits, so that 0.1 is not 0.10000000149.
        return column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_timestamp(column.type):  # Python has no nanoseconds.
        return column.cast(pa.timestamp("us", column.type.tz), safe=False)
    return column


def _shaped(table: Any, nested: bool) -> Any:
    """Unless `nested`, with a struct's fields as columns under dotted names."""
    import pyarrow as pa

    while not nested and any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table
