"""An export's numbered versions, in TensorFlow Serving's layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from seqyard.errors import InputError
from seqyard.serving.stored import version_numbers


class _Export(NamedTuple):
    path: Path  # The new version's folder
    signatures: dict[str, str]  # What each takes and gives
    notes: list[str]


class Export(_Export):
    """Attributes:
    check: for ONNX, how its answers compare with the run's: an `Agreement`.
    """

    check: Any = None


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """A place for `publish`'s folder. A server loads a numbered folder on sight, so it must appear whole."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
            yield Path(scratch, "version")
    except OSError as error:
        raise InputError(f"cannot export to {folder}: {error.strerror}.") from None


def publish(draft: Path) -> Path:
    """Gives it the next free number."""
    folder = draft.parent.parent
    return draft.rename(folder / str(max(version_numbers(folder), default=0) + 1))
