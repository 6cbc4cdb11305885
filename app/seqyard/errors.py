"""The ways in which Seqyard stops on purpose. Any other exception is a bug."""

from collections.abc import Iterable
from difflib import get_close_matches

OUT_OF_MEMORY = (
    "there is not enough memory. Use a smaller batch, shorter sequences, a smaller model or less data."
)


class InputError(ValueError):
    """The user's files, settings or plugin are at fault."""

    exit_code = 2
    ag_pass_through = True  # Tells TensorFlow's AutoGraph to raise it as it is, not as a StagingError.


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
    """A signal stopped training, and a checkpoint was saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_code = 128 + signal_number


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest of `known`, with a space before it, or nothing."""
    nearest = get_close_matches(name, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


class ContractError(InputError):
    """A batch breaks the plugin contract. Whoever catches it adds which task and which batch."""
