"""Reading word vectors in GloVe's or word2vec's text format."""

import unicodedata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqyard.data.files import read_lines
from seqyard.errors import InputError
from seqyard.text.tokenizer import FittedTokenizer


def read_vectors(path: str, tokenizer: FittedTokenizer, width: int) -> dict[int, NDArray[Any]]:
    """The vector of each token id that the file lists. Only those are kept, so the file may be huge."""
    wanted: dict[str, list[int]] = {}
    for token, index in tokenizer.vocabulary.ids.items():
        for spelling in tokenizer.splitter.spellings(token):
            wanted.setdefault(spelling, []).append(index)
    found: dict[int, NDArray[Any]] = {}
    checked = False
    for number, line in enumerate(read_lines(path, setting=None), 1):
        fields = line.rstrip().replace("\t", " ").split(" ")
        if not line.strip() or (number == 1 and len(fields) == 2 and all(map(str.isdecimal, fields))):
            continue  # word2vec begins with its two sizes.
        # Past the first line, a longer one is a word with spaces in it, as some GloVe files have.
        if len(fields) <= width or (not checked and len(fields) != width + 1):
            raise InputError(
                f"{path}, line {number}: found {len(fields) - 1} numbers, "
                f"and the model's embeddings have {width}. "
                "Set model.embedding (model.units in a Transformer) to the file's size."
            )
        checked = True
        for index in wanted.pop(
            unicodedata.normalize(tokenizer.splitter.form, " ".join(fields[:-width])), []
        ):
            try:
                found[index] = np.asarray_chkfinite(fields[-width:], np.float32)
            except ValueError as error:
                raise InputError(
                    f"{path}, line {number}: wanted a word and finite numbers ({error})."
                ) from None
    if not found:
        raise InputError(f"{path} lists none of the model's tokens, which are {tokenizer}.")
    return found
