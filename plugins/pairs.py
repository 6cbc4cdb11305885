"""Any text-to-text task, from a file of examples.

    chat        ʃ a
    chien       ʃ j ɛ̃

The plugin only yields the pairs. Seqyard chooses how to split each side, builds the vocabularies,
holds out a validation set if there is none, and batches by length.
"""

from collections.abc import Iterator

from seqyard import PairParams, read_pairs, register


class FileParams(PairParams):
    # A column's name or number, a list of columns to join, or a word in a parallel file's name
    source: int | str | list[int | str] | None = None
    target: int | str | None = None
    features: int | str | list[int | str] | None = None  # A column of whole symbols, such as V;PST
    header: bool | None = None
    separator: str | None = None
    quoting: bool | None = None
    sheet: int | str | None = None
    lexicon: bool = False  # Each line is a word, and then its target.
    joiner: str = " "


@register("pairs", kind="pairs", params=FileParams, files="parallel")
def input_fn(data_sources: list[str], params: FileParams, training: bool) -> Iterator[tuple[str, ...]]:
    """Turn one text into another, from a table or two parallel files."""
    return read_pairs(
        data_sources,
        params.source,
        params.target,
        header=params.header,
        separator=params.separator,
        encoding=params.encoding,
        quoting=params.quoting,
        sheet=params.sheet,
        lexicon=params.lexicon,
        joiner=params.joiner,
        features=params.features,
    )
