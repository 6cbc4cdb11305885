"""The ways in which Seqyard stops on purpose. Any other exception is a bug."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
OUT_OF_MEMORY = (
    "there is not enough memory. Use a smaller batch, shorter sequences, a smaller model or less data."
)


class InputError(ValueError):
    """The user's files, settings or plugin are at fault."""

    exit_code = 2
    ag_pass_through = True  # Tells TensorFlow's AutoGraph to raise it as it is, not as a StagingError.
    _keras_call_info_injected = True  # And Keras, not to wrap it in a list of a layer's arguments


class CheckFailed(ValueError):
    """A runtime assertion did not hold; `check` is its name."""

    exit_code = 3
    ag_pass_through = True

    def __init__(self, message: str, check: str = "") -> None:
        super().__init__(message)
        self.check = check


class WorkerLost(RuntimeError):
    """Another process of a cluster has failed, or cannot be reached."""

    exit_code = 4


class Interrupted(KeyboardInterrupt):
    """A signal stopped the work. If that was training, a checkpoint was saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_code = 128 + signal_number
        self.advice = ""  # How to continue, once the work has been saved

    def __str__(self) -> str:
        return f"{super().__str__()} {self.advice}".rstrip()


class BelowBaseline(UserWarning):
    """A trained model does not beat a trivial baseline."""


@contextmanager
def memory_errors() -> Iterator[None]:
    """Turns an engine's ways of running out of memory into `InputError`, without importing one.

    TensorFlow's failure to find room on a GPU for a copy is an InternalError, about the "Dst tensor".
    """
    try:
        yield
    except Exception as error:
        name, text = type(error).__name__, str(error)
        if not (
            name == "ResourceExhaustedError"
            or (name == "InternalError" and "Dst tensor is not initialized" in text)
            or (name in ("JaxRuntimeError", "ValueError") and text.startswith("RESOURCE_EXHAUSTED"))
        ):
            raise
        raise InputError(OUT_OF_MEMORY) from None


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest of `known`, with a space before it, or nothing."""
    nearest = get_close_matches(name, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


class ContractError(InputError):
    """A batch breaks the plugin contract. Whoever catches it adds which task and which batch."""
