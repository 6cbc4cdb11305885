"""Columns that stand in folders' names, as in `label=billing/part-0.parquet`. Spark and pandas write them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from seqyard.data.names import is_partition
from seqyard.data.tables.cells import Row
from seqyard.data.tables.table import Table, folded

_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_keys(files: Sequence[Path], wanted: Collection[str]) -> list[str]:
    """The keys that are columns. Any folder may be called `lr=0.1`, so a key must vary or be `wanted`."""
    found, names = list(map(_partitions, files)), set(map(folded, wanted))
    keys = dict.fromkeys(key for values in found for key in values if folded(key) != "split")
    return [key for key in keys if folded(key) in names or len({values.get(key) for values in found}) > 1]


def with_partitions(table: Table, keys: Sequence[str]) -> Table:
    """With a column after its own for each of the `keys` that its folders give and it has not."""
    values, own = _partitions(Path(table.path)), set(map(folded, table.names))
    if not (keys := [key for key in keys if key in values and folded(key) not in own]):
        return table
    null, width = "" if table.grid.separator else None, table.width
    added = [null if values[key] == _NULL else values[key] for key in keys]

    def rows() -> Iterator[Row]:
        for number, cells in table.rows:
            cells = table.padded_row(number, cells, width)
            yield number, [*cells[:width], *added, *cells[width:]]

    wider = replace(table, width=width + len(keys), partitions=len(keys)).with_rows(rows())
    wider.names = table.names and [*table.names[:width], *keys, *table.names[width:]]
    return wider


def _partitions(file: Path) -> dict[str, str]:
    values: dict[str, str] = {}
    for folder in file.absolute().parents:
        if not is_partition(folder):
            break
        key, value = map(unquote, folder.name.split("=", 1))
        values = {key: value} | values
    return values
