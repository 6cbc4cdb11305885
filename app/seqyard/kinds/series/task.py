"""The built-in task `classify` as it is for numeric sequences, and telling when it is that."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from seqyard.data.series.files import holds_series, read_series
from seqyard.data.series.roles import Shape
from seqyard.data.series.series import Series
from seqyard.data.tables.cells import Layout
from seqyard.kinds.series import SeriesKind
from seqyard.kinds.series.preprocessor import SeriesParams
from seqyard.plugin.params import TableParams
from seqyard.plugin.task import Task


class SeriesFileParams(SeriesParams, TableParams):
    """A column is given by its name or its number. What is None is told from the training table."""

    shape: Shape | None = None
    target: int | str | None = None
    id: int | str | list[int | str] | None = None
    time: int | str | None = None
    channels: int | str | list[int | str] | None = None
    channel: int | str | None = None  # A column that says which channel a row holds
    steps_first: bool | None = None  # Whether a cell's list of lists is [steps, channels]


def for_series(task: Task) -> Task:
    """`classify` with the kind `series`. Any other task stays as it is."""
    if (task.name, task.source) != ("classify", "built-in"):
        return task
    summary = "Give a numeric sequence a label, several labels or a number."
    return replace(task, summary=summary, kind=SeriesKind(), params=SeriesFileParams, input_fn=_input_fn)


def of_kind(task: Task, kind: str) -> Task:
    """The task of a stored run or export."""
    return for_series(task) if kind == "series" else task


def for_data(task: Task, params: Mapping[str, Any], paths: Callable[[], list[str]]) -> Task:
    """A parameter that only one kind has decides. Otherwise the first of the training `paths` does."""
    if (other := for_series(task)) is task:
        return task
    of_texts, of_series = (set(params) & set(one.params.model_fields) for one in (task, other))
    if of_texts != of_series:
        return task if of_texts - of_series else other
    known = task.make_params({name: params[name] for name in of_texts}, 1)
    assert isinstance(known, TableParams)
    target = params.get("target")
    is_numeric = not isinstance(target, list) and holds_series(paths(), Layout(**known.layout), target)
    return other if is_numeric else task


def _input_fn(data_sources: list[str], params: SeriesFileParams, training: bool) -> Iterator[Series]:
    return read_series(data_sources, Layout(**params.layout), dict(params))
