"""The table of kinds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from seqyard.config.schema import Settings
from seqyard.data.reading import stored_rules
from seqyard.errors import InputError
from seqyard.kinds.base import Kind
from seqyard.kinds.chat import Chat
from seqyard.kinds.classify import Classify
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.examples import Examples
from seqyard.kinds.forecast import Forecast
from seqyard.kinds.pairs import DECODERS, Pairs
from seqyard.kinds.preprocessor import Preprocessor
from seqyard.kinds.series import SeriesKind
from seqyard.kinds.series.task import for_data as for_data
from seqyard.kinds.series.task import of_kind as of_kind
from seqyard.kinds.stream import Stream
from seqyard.kinds.tag import Tag
from seqyard.plugin.registry import Origin, Registry
from seqyard.plugin.task import Task
from seqyard.text.tokenizer import Tokenizer

KindClass = TypeVar("KindClass", bound=type[Kind])

KINDS: Registry[Kind] = Registry("kind")


def register_kind(kind: KindClass) -> KindClass:
    """Decorates a subclass of `Kind`, and makes it available as `register(kind=...)` under its `name`."""
    if not hasattr(describer := kind.preprocessor or kind.dataset, "describe"):
        raise InputError(f"the kind '{kind.name}' needs the method {describer.__name__}.describe(row).")
    KINDS.add(kind.name, kind(), Origin.of_caller())
    return kind


register_kind(Classify)
register_kind(Examples)
register_kind(Forecast)
register_kind(Pairs)
register_kind(SeriesKind)
register_kind(Stream)
register_kind(Tag)


def for_model(task: Task, settings: Settings) -> Task:
    """A pretrained decoder reads a task's pairs as chats."""
    is_chat = isinstance(task.kind, Pairs) and settings.pretrained and settings.model["name"] in DECODERS
    return replace(task, kind=Chat()) if is_chat else task


def open_dataset(
    task: Task,
    settings: Settings,
    sources: dict[str, list[str]],
    tokenizers: Mapping[str, Tokenizer],
    columns: Mapping[str, Any] | None = None,
    fitted: Mapping[str, Any] | None = None,
) -> Dataset:
    """`tokenizers`, `columns` and `fitted` are a stored run's. Otherwise the training split decides."""
    kind: Kind = task.kind
    params = task.make_params(settings.params, settings.training.batch_size)
    preprocessor = (kind.preprocessor or Preprocessor)(task, params, tokenizers, fitted or {})
    data = kind.dataset(preprocessor, settings.training, sources)
    data.log.params = [name for name, _ in params]
    if columns is not None:
        data.log.columns |= {**columns, **stored_rules(columns)}
    return data


def open_preprocessor(
    task: Task,
    settings: Settings,
    tokenizers: Mapping[str, Tokenizer],
    fitted: Mapping[str, Any],
    columns: Mapping[str, Any],
) -> Any:
    """That of a stored run or export. A kind with no preprocessor class gets a dataset with no files."""
    if task.kind.preprocessor is None:
        return open_dataset(task, settings, {}, tokenizers, columns, fitted)
    params = task.make_params(settings.params, settings.training.batch_size)
    return task.kind.preprocessor(task, params, tokenizers, fitted)
