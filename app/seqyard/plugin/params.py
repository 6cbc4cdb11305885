"""A task's own settings: the `params` that its input function receives."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, PositiveInt, PrivateAttr, model_validator

from seqyard.config.schema import Options
from seqyard.config.validation import from_defaults
from seqyard.errors import InputError, suggest
from seqyard.spelling import set_option
from seqyard.text.splitter import Form

Fraction = Annotated[float, Field(gt=0, lt=1)]


class Params(Options):
    """Subclass this to declare a task's parameters. Seqyard supplies `batch_size`."""

    _batch_size: int = PrivateAttr(1)

    @property
    def batch_size(self) -> int:
        return self._batch_size

    def with_batch_size(self, batch_size: int) -> "Params":
        copy = self.model_copy()
        copy._batch_size = batch_size
        return copy


class LengthParams(Params):
    """For a task that is trained on short examples and tested on longer ones."""

    min_length: PositiveInt | None = 1  # None gives every example `max_length`.
    max_length: PositiveInt = 32
    harder_length: PositiveInt | None = None  # The longest test example. None is four times `max_length`.

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.shortest > self.max_length:
            raise ValueError(f"min_length ({self.min_length}) is above max_length ({self.max_length})")
        if self.harder_length and self.harder_length <= self.max_length:
            raise ValueError(
                f"harder_length ({self.harder_length}) should be above max_length ({self.max_length})"
            )
        return self

    @property
    def shortest(self) -> int:
        return self.min_length or self.max_length

    def draw_lengths(self, rng: np.random.Generator) -> NDArray[np.int64]:
        """One for each example of a batch."""
        return rng.integers(self.shortest, self.max_length + 1, self.batch_size)

    def harder(self) -> dict[str, Any]:
        """For `register(harder=...)`: every length past the trained ones, up to `harder_length`."""
        longest = self.harder_length or 4 * self.max_length
        return {"min_length": self.max_length + 1, "max_length": longest, "harder_length": None}


class TextParams(Params):
    """What every kind of task that reads text has."""

    encoding: str = "utf-8"
    normalization: Literal["auto", Form] = "auto"
    vocab_size: PositiveInt | None = None


class TableParams(Params):
    """For a task that reads tables: how they are laid out, where that cannot be told from them."""

    encoding: str = "utf-8"
    header: bool | None = None
    separator: str | None = None
    quoting: bool | None = None
    sheet: int | str | None = None

    @property
    def layout(self) -> dict[str, Any]:
        """As keywords for a reader."""
        return {name: getattr(self, name) for name in TableParams.model_fields}


class MissingParam(InputError, AttributeError):
    """Also an AttributeError, so that `getattr(params, name, default)` works."""


class OpenParams(Params):
    """For a task that declares no parameters: it takes any, and notes which of them are read."""

    model_config = ConfigDict(extra="allow")
    _read: set[str] = PrivateAttr(default_factory=set)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            return super().__getattr__(name)  # type: ignore[misc]
        self._read.add(name)
        given = self.model_extra or {}
        if name not in given:
            raise MissingParam(
                f"the task reads params.{name}, which is not set. Give it in the config or with "
                f"{set_option({f'params.{name}': 'VALUE'})}."
            )
        return given[name]

    def unread(self) -> list[str]:
        """A sentence for each given parameter that the task has not asked for."""
        return [
            f"the task has not read params.{name}.{suggest(name, self._read)}"
            for name in self.model_extra or {}
            if name not in self._read
        ]


def params_schema(declared: type[Params] | Mapping[str, Any] | None, base: type[Params]) -> type[Params]:
    """The class for what `register(params=...)` was given. In a mapping, each default sets its type."""
    if declared is None:
        return OpenParams if base is Params else base
    if isinstance(declared, Mapping):
        if "batch_size" in declared:
            raise InputError("params.batch_size is supplied by Seqyard; set training.batch_size instead.")
        return from_defaults(declared, base)
    if not (isinstance(declared, type) and issubclass(declared, base)):
        raise InputError(
            f"params should be a mapping of defaults or a subclass of seqyard.{base.__name__}; "
            f"found {declared!r}."
        )
    return declared
