"""`seqyard new`."""

import re
from pathlib import Path

from seqyard.errors import InputError
from seqyard.plugin.discovery import Paths, discover
from seqyard.plugin.task import TASKS, Kind

_EXAMPLES = '''"""NAME: at each step, name the largest token so far.

inputs    3 1 4 1 5 2
y         3 3 4 4 5 5
"""

import numpy as np

from seqyard import register


@register(
    "NAME",
    params={"min_length": 6, "max_length": 12, "symbols": 10},  # Change one with --set params.symbols=20
    harder=lambda params: {"max_length": 2 * params.max_length},  # For TensorBoard's error by difficulty
)
def input_fn(data_sources, params, training):
    """Name the largest token so far."""

    def next_batch(rng):
        lengths = rng.integers(params.min_length, params.max_length + 1, params.batch_size)  # [B]
        tokens = rng.integers(0, params.symbols, (params.batch_size, params.max_length))  # [B, T]
        # Steps past seq_length are padding. To score only some steps, add a target_mask [B, T].
        features = {"inputs": tokens, "seq_length": lengths, "difficulty": lengths}
        return features, np.maximum.accumulate(tokens, axis=1)

    return next_batch
'''
_PAIRS = '''"""NAME: put the letters of a word in alphabetical order, as in yard -> adry."""

import random

from seqyard import read_pairs, register


@register("NAME", kind="pairs")
def input_fn(data_sources, params, training):
    """Put a word's letters in order."""
    if data_sources:  # The --data files of the split that is asked for
        yield from read_pairs(data_sources)
        return
    for _ in range(2000 if training else 200):  # `random` is seeded, and differently for each split.
        word = "".join(random.choices("abcdefghijklmnopqrstuvwxyz", k=random.randint(4, 7)))
        yield word, "".join(sorted(word))
'''
_STREAM = '''"""NAME: a language model of lines such as "after 41 comes 42"."""

import random

from seqyard import read_lines, register


@register("NAME", kind="stream")
def input_fn(data_sources, params, training):
    """Predict the next word."""
    for path in data_sources:  # The --data files of the split that is asked for
        yield from read_lines(path)
    for _ in range(0 if data_sources else 5000 if training else 500):  # `random` is seeded.
        number = random.randrange(100)
        yield f"after {number} comes {number + 1}"
'''
_TEMPLATES = {"examples": _EXAMPLES, "pairs": _PAIRS, "stream": _STREAM}


def write_plugin(name: str, kind: Kind = "examples", plugins: Paths = ()) -> Path:
    """Writes `plugins/<name>.py`, and never over another file."""
    if not re.fullmatch(r"[^\W_][\w-]{0,99}", name) or name == "registry":
        raise InputError(
            "the name should be letters, digits, '_' and '-', begin with a letter or a digit, and not be "
            f"'registry'; found {name!r}."
        )
    path = Path("plugins", f"{name}.py")
    discover(plugins)
    if name in TASKS.names() and not (task := TASKS.get(name)).replaceable:
        raise InputError(f"the task '{name}' already exists, in {task.origin.file}. Choose another name.")
    try:
        path.parent.mkdir(exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(_TEMPLATES[kind].replace("NAME", name))
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}.") from None
    return path
