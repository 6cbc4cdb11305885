"""Fitting a reader's advice to its caller. Readers name each setting as the built-in tasks do: `params.X`."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import takewhile

from seqyard.errors import InputError

_SETTING = re.compile(
    r"\bparams\.(source|target|column|sentence|header|separator|quoting|sheet|encoding|lexicon|table|pattern)\b"
)


@contextmanager
def advice_for_task(params: Collection[str] | None) -> Iterator[None]:
    """Where an error names a setting that is not among a task's `params`, adds what to do instead."""
    try:
        yield
    except InputError as error:
        named = _SETTING.findall(str(error)) if params is not None and type(error) is InputError else []
        if lacking := [name for name in dict.fromkeys(named) if name not in (params or ())]:
            error.args = (
                f"{error} This task has no {' or '.join(f'params.{name}' for name in lacking)}, so give that "
                "as an argument where its plugin calls the reader.",
            )
        raise


@contextmanager
def advice_for_rows() -> Iterator[None]:
    """Where an error advises a setting, says instead how to choose a column of rows from Python."""
    try:
        yield
    except InputError as error:
        cause, *advice = str(error).split(". ")
        if (kept := list(takewhile(lambda sentence: not _SETTING.search(sentence), advice))) != advice:
            error.args = (". ".join([cause, *kept, "Give the column itself, as in frame['text']."]),)
        raise
