"""A table of named things that plugins add to. Tasks, models, mixers and kinds each have one."""

import filecmp
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar, get_args

from seqyard.errors import InputError, suggest
from seqyard.spelling import option

PLUGINS = Path(str(resources.files("seqyard.plugins"))).resolve()
# In a clone, users put their own plugins into that same folder, so the built-in ones are listed.
BUILT_IN_TASKS = (
    "addition",
    "brackets",
    "classify",
    "copy",
    "forecast",
    "induction",
    "modular_arithmetic",
    "pairs",
    "parity",
    "permutations",
    "ptb",
    "recall",
    "reverse",
    "selective_copy",
    "sort",
    "tag",
    "text",
)
_PACKAGE = Path(__file__).resolve().parent.parent

# Where an entry comes from. Of those that share a name, the later in this list wins.
Source = Literal["built-in", "plugin"]
T = TypeVar("T")


@dataclass(frozen=True)
class Origin:
    """Where a `register` call stands."""

    module: str
    file: Path
    line: int

    @classmethod
    def of_caller(cls) -> "Origin":
        """The place from which the calling function was called."""
        frame = sys._getframe(2)
        file = Path(frame.f_code.co_filename).resolve()
        return cls(frame.f_globals.get("__name__", ""), file, frame.f_lineno)

    def replaces(self, other: "Origin") -> bool:
        """True for the same call run again: a second import of a file, or a notebook cell."""
        return (self.file, self.line) == (other.file, other.line) or self.module == other.module == "__main__"

    @property
    def is_built_in(self) -> bool:
        return self.file.is_relative_to(_PACKAGE) or is_built_in_task(self.file)

    @property
    def source(self) -> Source:
        return "built-in" if self.is_built_in else "plugin"

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def is_built_in_task(file: Path) -> bool:
    """Also true for an unchanged copy, as `./plugins` holds where an installed Seqyard is run in a clone."""
    return file.stem in BUILT_IN_TASKS and file.is_file() and filecmp.cmp(file, PLUGINS / f"{file.stem}.py")


class Entry(NamedTuple, Generic[T]):
    name: str
    value: T
    origin: Origin
    source: Source


class Registry(Generic[T]):
    """A plugin takes a name from anything built in, so a new built-in name breaks no plugin.

    A name that two plugins claim is an error when it is asked for, so it blocks no other name.
    """

    _all: ClassVar[list["Registry[Any]"]] = []

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._entries: list[Entry[T]] = []
        self._all.append(self)

    def add(self, name: str, value: T, origin: Origin) -> None:
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name):
            raise InputError(
                f"a {self._noun} needs a name of letters, digits, '_', '-' and '.', "
                f'given as in @register("name"); found {name!r}'
            )
        self._entries = [e for e in self._entries if not (e.name == name and origin.replaces(e.origin))]
        self._entries.append(Entry(name, value, origin, origin.source))

    def names(self) -> list[str]:
        return sorted({entry.name for entry in self._entries})

    def claims(self, name: str) -> list[Entry[T]]:
        return [entry for entry in self._entries if entry.name == name]

    def get(self, name: str, source: Source | None = None) -> T:
        return self.entry(name, source).value

    def entry(self, name: str, source: Source | None = None) -> Entry[T]:
        """The winning entry, or for a stored run the one from the `source` that it was trained on."""
        claims = self.claims(name)
        if not claims:
            raise InputError(
                f"unknown {self._noun} '{name}'.{suggest(name, self.names())} "
                f"Known {self._noun}s: {', '.join(self.names())}. "
                "If a plugin defines it, give that file or its folder with "
                f"{option('plugins', metavar='PATH')}."
            )
        source = source or max((entry.source for entry in claims), key=get_args(Source).index)
        found = [entry for entry in claims if entry.source == source]
        if not found:
            raise InputError(
                f"the run was trained on another '{name}' than the {self._noun} of {claims[-1].origin.file}. "
                f"Give its file with {option('plugins', metavar='PATH')}."
            )
        if len(found) > 1 and source != "built-in":
            places = " and ".join(str(entry.origin) for entry in found)
            raise InputError(f"the {self._noun} '{name}' is registered in {places}. Rename one of them.")
        return found[0]

    def notices(self, name: str, source: Source | None = None) -> list[str]:
        """A line for the user, if a plugin has taken this name from a built-in entry."""
        used = self.entry(name, source)
        if used.source != "built-in" and any(entry.source == "built-in" for entry in self.claims(name)):
            return [f"The {self._noun} '{name}' of {used.origin.file} is used in place of the built-in one"]
        return []

    @classmethod
    def forget(cls, unwanted: Callable[[Origin], bool]) -> None:
        """Drops the entries that came from unwanted places, in every registry."""
        for registry in cls._all:
            registry._entries = [entry for entry in registry._entries if not unwanted(entry.origin)]


# The classes are `SequenceModel`s. The table is here so that settings can be read with no engine loaded.
MODELS: Registry[Any] = Registry("model")
MIXERS: Registry[Any] = Registry("mixer")  # `Mixer`s and Keras's RNN cells

# Those that were built in before a model recorded its source
_FIRST_MODELS = (
    *("act", "attention", "column_transformer", "columns", "lstm_lm"),
    *("pointer", "rnn", "transformer", "transformer_lm"),
)


def unrecorded_model_source(name: str) -> Source:
    """For a run or a `.keras` file that recorded only the name, which no plugin could then take."""
    return "built-in" if name in _FIRST_MODELS else "plugin"
