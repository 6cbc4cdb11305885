"""A tag for each token, from CoNLL files or tables.

    play    O
    Miles   B-artist
    Davis   I-artist

The plugin only yields the sentences. Seqyard tells whether the tags mark spans and in which scheme,
and holds out a validation set if there is none.
"""

from collections.abc import Iterator
from typing import Any

from seqyard import TableParams, TagParams, read_tagged, register


class FileParams(TagParams, TableParams):
    source: int | str | None = None  # A column's name or number
    target: int | str | None = None  # In CoNLL-U: upos, xpos, feats, deprel and so on
    sentence: int | str | None = None  # Where a table's rows are tokens, the column of their sentence's id


@register("tag", kind="tag", params=FileParams)
def input_fn(data_sources: list[str], params: FileParams, training: bool) -> Iterator[tuple[Any, ...]]:
    """Tag each token of a sentence, from CoNLL files or a table."""
    return read_tagged(data_sources, params.source, params.target, sentence=params.sentence, **params.layout)
