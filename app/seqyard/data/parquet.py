"""Reading Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from seqyard.data.cells import Grid, Row
from seqyard.data.compression import expansion_limit, require_within_limit
from seqyard.errors import InputError

_ADVICE = "save it as JSON Lines or CSV"


def read_parquet(path: Path, nested: bool) -> Grid:
    with _opened(path) as file:
        _refuse_expansion(path, file)
        names = _shaped(file.schema_arrow.empty_table(), nested).column_names
    return Grid(_rows(path, nested), names, "row", by_hand=False)


def read_arrow(path: Path) -> Any:
    """The whole file as a `pyarrow.Table`, with its own types."""
    with _opened(path) as file:
        _refuse_expansion(path, file)
        return file.read()


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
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
    """The footer counts a repeated value once, so the values are also decoded and measured."""
    groups = [file.metadata.row_group(at) for at in range(file.metadata.num_row_groups)]
    chunks = [[group.column(at) for at in range(group.num_columns)] for group in groups]
    stated = [sum(chunk.total_uncompressed_size + 8 * chunk.num_values for chunk in row) for row in chunks]
    require_within_limit(path, stated, _ADVICE)
    # No value is larger than the group that holds it, so a batch of so many rows is within the limit.
    rows = max(1, expansion_limit(path) // max([1, *stated]))
    require_within_limit(path, (_size(batch) for batch in file.iter_batches(min(rows, 4096))), _ADVICE)


def _size(batch: Any) -> int:
    return sum(_decoded(column).nbytes for column in batch.columns)


def _decoded(column: Any) -> Any:
    return column.dictionary_decode() if hasattr(column, "dictionary_decode") else column


def _rows(path: Path, nested: bool) -> Iterator[Row]:
    import pyarrow as pa

    number = 0
    with _opened(path) as file:
        for batch in file.iter_batches(4096):
            table = _shaped(pa.Table.from_batches([batch]), nested)
            # By way of its digits, so that a float32 0.1 is not 0.10000000149.
            columns = [c.cast(pa.string()).cast(pa.float64()) if c.type == pa.float32() else c for c in table]
            for cells in zip(*(column.to_pylist() for column in columns), strict=True):
                number += 1
                yield number, list(cells)


def _shaped(table: Any, nested: bool) -> Any:
    """Unless `nested`, with a struct's fields as columns under dotted names."""
    import pyarrow as pa

    while not nested and any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table
