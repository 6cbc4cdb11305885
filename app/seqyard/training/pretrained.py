"""Starting a model's embeddings from a file of word vectors."""

from collections.abc import Mapping

import numpy as np

from seqyard.errors import InputError
from seqyard.models.base import SequenceModel
from seqyard.text.splitter import Tokenizer
from seqyard.text.vectors import read_vectors


def load_embeddings(
    model: SequenceModel, tokenizers: Mapping[str, Tokenizer], files: Mapping[str, str]
) -> list[str]:
    """Returns a note on each file. Tokens that a file lacks keep their random vectors.

    A file's vectors are all scaled by one factor, to the size that the model's own start with.
    """
    tables = {name: table for name, table in model.embedding_tables().items() if name in tokenizers}
    notes = []
    for name, path in files.items():
        if name not in tables:
            known = f"It has: {', '.join(tables)}." if tables else "They need a text task."
            raise InputError(f"training.embeddings.{name}: the model has no such embeddings. {known}")
        table = tables[name].numpy()
        vectors = read_vectors(path, tokenizers[name], table.shape[1])
        rows = np.stack(list(vectors.values()))
        table[list(vectors)] = rows * (table.std() / (np.sqrt(np.mean(rows**2)) or 1))
        tables[name].assign(table)
        notes.append(f"Embeddings: {len(vectors):,} of {len(table):,} {name} tokens are in {path}")
    return notes
