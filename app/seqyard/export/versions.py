"""An export's numbered versions, in TensorFlow Serving's layout."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from seqyard.errors import InputError
from seqyard.serving.stored import version_numbers
from seqyard.signals import HeldSignals

_LOCK, _SECONDS_TO_LOCK = "lock", 60


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """A place for `publish`'s folder. A server loads a numbered folder on sight, so it must appear whole."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(folder)
        with (
            HeldSignals() as signals,
            TemporaryDirectory(dir=folder, prefix=".partial-") as scratch,
            FileLock(Path(scratch, _LOCK)),
            signals.interruptible(),
        ):
            yield Path(scratch, "version")
    except OSError as error:
        raise InputError(f"cannot export to {folder}: {error.strerror}.") from None


def _remove_abandoned(folder: Path) -> None:
    """The drafts of exports that were killed. One that is still empty may be about to be locked."""
    for draft in folder.glob(".partial-*/"):
        with suppress(OSError):  # Which `Timeout` is
            if (draft / "version").exists() or time.time() - draft.stat().st_mtime > _SECONDS_TO_LOCK:
                with FileLock(draft / _LOCK, blocking=False):
                    shutil.rmtree(draft)


def publish(draft: Path) -> Path:
    """Gives it the next free number."""
    for path in draft.rglob("*"):  # A network disk may say only now that it is full.
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
    folder = draft.parent.parent
    return draft.rename(folder / str(max(version_numbers(folder), default=0) + 1))
