"""The next rows of a table of times.

    date,shop,sales
    2024-01-30,north,412
    2024-01-31,north,398

The plugin only yields the rows. Seqyard finds the time, the series and the numbers, splits the rows by
time, and scales them by the training rows.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from seqyard import ForecastParams, TableParams, read_table, register


class FileParams(ForecastParams, TableParams):
    """The columns are chosen by `time`, `target`, `id` and `covariates`."""


@register("forecast", kind="forecast", params=FileParams)
def input_fn(data_sources: list[str], params: FileParams, training: bool) -> Iterator[Mapping[str, Any]]:
    """Forecast the next rows of a table that has a time column."""
    return read_table(data_sources, keep_missing=True, **params.layout)
