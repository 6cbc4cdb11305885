"""A language model of a text file, of a folder of them such as source code, or of a table's column.

inputs    d  e  f     f  (  )  :  <eos>
y         e  f     f  (  )  :  <eos>  ...
"""

from collections.abc import Iterator
from typing import Literal

from seqyard import StreamParams, read_texts, register


class TextParams(StreamParams):
    unit: Literal["auto", "char", "word", "subword"] = "auto"
    pattern: str = "*"  # The files to read in a folder, such as *.py
    column: int | str | None = None  # A table's column, by name or number
    table: bool | None = None  # False reads a CSV or JSON file as the text that it is.
    header: bool | None = None
    separator: str | None = None
    quoting: bool | None = None
    sheet: int | str | None = None


@register("text", kind="stream", params=TextParams, files="folder")
def input_fn(data_sources: list[str], params: TextParams, training: bool) -> Iterator[str]:
    """Predict the next character, word or subword of your own text."""
    return read_texts(
        data_sources,
        params.column,
        table=params.table,
        pattern=params.pattern,
        header=params.header,
        separator=params.separator,
        encoding=params.encoding,
        quoting=params.quoting,
        sheet=params.sheet,
    )
