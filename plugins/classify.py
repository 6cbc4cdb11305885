"""A label for each text, from a table of examples.

    text,label
    Where is my card?,card_arrival
    I was charged twice,double_charge

The plugin only yields the examples. Seqyard tells one label from several or a number, holds out a
validation set if there is none, and calibrates the probabilities on it.
"""

from collections.abc import Iterator
from typing import Any

from seqyard import ClassifyParams, TableParams, read_labelled, register


class FileParams(ClassifyParams, TableParams):
    source: int | str | list[int | str] | None = None  # A column's name or number, or those of two texts
    target: int | str | list[int | str] | None = None  # Or a column of 0 and 1 for each label


@register("classify", kind="classify", params=FileParams, files="classes")
def input_fn(data_sources: list[str], params: FileParams, training: bool) -> Iterator[tuple[Any, ...]]:
    """Give a text a label, several labels or a number, from a table."""
    return read_labelled(data_sources, params.source, params.target, **params.layout)
