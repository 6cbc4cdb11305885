"""A language model of any text file, or of all the text files in a folder, such as source code.

inputs    d  e  f     f  (  )  :  <eos>
y         e  f     f  (  )  :  <eos>  ...
"""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from seqyard import InputError, StreamParams, read_lines, register

NOT_SOURCE = {"__pycache__", "node_modules", "site-packages"}


class TextParams(StreamParams):
    unit: Literal["auto", "char", "word", "subword"] = "auto"
    pattern: str = "*"  # The files to read in a folder, such as *.py


def folder_lines(folder: Path, params: TextParams) -> Iterator[str]:
    """Leaves out hidden files, installed packages and run folders, and warns of files that are not text."""
    runs = {
        manifest.parent for manifest in folder.rglob("run.json") if manifest.with_name("checkpoints").is_dir()
    }
    skipped = []
    for file in sorted(folder.rglob(params.pattern)):
        parts = file.relative_to(folder).parts
        if (
            not file.is_file()
            or runs & set(file.parents)
            or any(p[0] == "." or p in NOT_SOURCE for p in parts)
        ):
            continue
        try:
            lines = list(read_lines(file, params.encoding))
        except InputError:
            lines = ["\0"]
        if any("\0" in line for line in lines):
            skipped.append(file)
        else:
            yield from lines
    if skipped:
        warnings.warn(
            f"files left out as not {params.encoding} text: {len(skipped)}, such as {skipped[0]}.",
            stacklevel=1,
        )


@register("text", kind="stream", params=TextParams, files="folder")
def input_fn(data_sources: list[str], params: TextParams, training: bool) -> Iterator[str]:
    """Predict the next character, word or subword of your own text."""
    for path in map(Path, data_sources):
        yield from folder_lines(path, params) if path.is_dir() else read_lines(path, params.encoding)
