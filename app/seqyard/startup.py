"""Keeps TensorFlow's start-up notices off the terminal. `TF_CPP_MIN_LOG_LEVEL=0` brings them back."""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from seqyard.resources import fit_threads

_NOTICE = re.compile(rb"WARNING: All log messages before absl|[IW]\d{4} [\d:.]+ +\d+ \S+:\d+\] ")


@contextmanager
def quiet_imports() -> Iterator[None]:
    """Wraps imports that may load TensorFlow.

    Its native libraries write a few notices before they read the log level, and only a redirected
    file descriptor catches those. Everything else that is written meanwhile is passed on.
    """
    if "tensorflow" in sys.modules or os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0":
        yield
        return
    sys.stderr.flush()
    with tempfile.TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(stderr.fileno(), 2)
            held.seek(0)
            stderr.writelines(line for line in held if not _NOTICE.match(line))


def load_engine() -> None:
    """Imports Keras and TensorFlow, which takes a few seconds."""
    fit_threads()
    with quiet_imports():
        import keras  # noqa: F401
