"""A table of named things that plugins add to. Tasks have one, and models another."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from seqyard.errors import InputError, suggest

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

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Registry(Generic[T]):
    """A name that is claimed twice is an error when it is asked for, so it blocks no other name."""

    _all: ClassVar[list["Registry[Any]"]] = []

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._entries: list[tuple[str, Origin, T, bool]] = []
        self._all.append(self)

    def add(self, name: str, value: T, origin: Origin, replaceable: bool = False) -> None:
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name):
            raise InputError(
                f"a {self._noun} needs a name of letters, digits, '_', '-' and '.', "
                f'given as in @register("name"); found {name!r}'
            )
        self._entries = [e for e in self._entries if not (e[0] == name and origin.replaces(e[1]))]
        self._entries.append((name, origin, value, replaceable))

    def names(self) -> list[str]:
        return sorted({name for name, *_ in self._entries})

    def get(self, name: str) -> T:
        claims = [entry for entry in self._entries if entry[0] == name]
        found = [(origin, value) for _, origin, value, _ in [c for c in claims if not c[3]] or claims]
        if not found:
            raise InputError(
                f"unknown {self._noun} '{name}'.{suggest(name, self.names())} "
                f"Known {self._noun}s: {', '.join(self.names())}. "
                "If a plugin defines it, give that file or its folder with --plugins PATH."
            )
        if len(found) > 1:
            places = " and ".join(str(origin) for origin, _ in found)
            raise InputError(f"the {self._noun} '{name}' is registered in {places}. Rename one of them.")
        return found[0][1]

    @classmethod
    def forget(cls, unwanted: Callable[[Origin], bool]) -> None:
        """Drops the entries that came from unwanted places, in every registry."""
        for registry in cls._all:
            registry._entries = [entry for entry in registry._entries if not unwanted(entry[1])]
