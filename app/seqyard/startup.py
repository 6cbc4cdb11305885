"""Loading the engine, with its start-up notices off the terminal. `TF_CPP_MIN_LOG_LEVEL=0` shows them."""

import gc
import os
import platform
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from importlib.util import find_spec

from seqyard.errors import InputError
from seqyard.resources import fit_threads

_NOTICE = re.compile(rb"WARNING: All log messages before absl|[IW]\d{4} [\d:.]+ +\d+ \S+:\d+\] ")
# Keras imports these if they are installed, for its wrappers, galleries and audio files.
_OPTIONAL_FOR_KERAS = {"matplotlib", "pandas", "scipy", "sklearn"}
OWNS_PROCESS = ContextVar("OWNS_PROCESS", default=False)  # True in a command, and false in a user's program
_INSTALL = {
    "tensorflow": "Install it, or set KERAS_BACKEND=jax.",
    "jax": "Install it with pip install '.[jax]', or set KERAS_BACKEND=tensorflow.",
    "torch": "Seqyard runs with KERAS_BACKEND=tensorflow or jax.",
}


@contextmanager
def quiet_imports() -> Iterator[None]:
    """Wraps imports that may load TensorFlow.

    Its native libraries write a few notices before they read the log level, and only a redirected
    file descriptor catches those. Everything else that is written meanwhile is passed on.
    """
    # By default each engine takes nearly all of a GPU's memory when it first uses it.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # Room for all the kernels that the driver compiles for a card that is newer than the engine
    os.environ.setdefault("CUDA_CACHE_MAXSIZE", str(2**32))
    if "tensorflow" not in sys.modules and platform.machine() == "x86_64" and sys.platform == "linux":
        # TensorFlow leaves oneDNN off without AVX-512, yet its transposes and softmax are faster there too.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if (
        "keras" in sys.modules
        or "tensorflow" in sys.modules
        or os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0"
    ):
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


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raises unless `modules` are installed. It imports none of them."""
    if missing := [name for name in modules if not find_spec(name)]:
        raise InputError(f"{purpose} needs {' and '.join(missing)}. In a clone: pip install '.[{extra}]'")


@contextmanager
def _lean_imports() -> Iterator[None]:
    """Hides Keras's optional libraries, and spares the collector the engine's million lasting objects."""
    needed = {"scipy"} if find_spec("jax") else set()  # TensorFlow too imports JAX if it is there.
    hidden = _OPTIONAL_FOR_KERAS - needed - sys.modules.keys()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None makes an import fail.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]


def load_engine() -> None:
    """Imports Keras and its backend, which takes a few seconds."""
    fit_threads()
    is_lean = OWNS_PROCESS.get() and "keras" not in sys.modules
    with quiet_imports(), _lean_imports() if is_lean else nullcontext():
        try:
            import keras  # noqa: F401
        except ModuleNotFoundError as error:
            engine = (error.name or "").partition(".")[0]
            if engine == "keras":
                raise InputError(
                    "this install has no Keras, so it answers only from ONNX exports. To train or to open a "
                    "run, in a clone: pip install ."
                ) from None
            if engine not in _INSTALL:
                raise
            raise InputError(
                f"Keras's backend is {engine}, which is not installed. {_INSTALL[engine]}"
            ) from None
