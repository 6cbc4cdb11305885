"""A cluster of processes, on `MultiWorkerMirroredStrategy`."""

import json
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

import numpy as np
import tensorflow as tf

from seqyard.backend import has_gpu
from seqyard.console import print_message
from seqyard.data.batch import Array
from seqyard.errors import CheckFailed, InputError, Interrupted, WorkerLost
from seqyard.spelling import option
from seqyard.training.distributed.cluster import Cluster

# Apart from the keys that the strategy numbers from 1 for its own collectives
_GROUP, _FIRST_INSTANCE = 1_000_003, 2_000_000_000
_SECONDS_TO_REPORT = 60
_PEER_ERRORS = (
    tf.errors.UnavailableError,
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
)


class Workers(Cluster):
    def __init__(self, workers: tuple[str, ...], rank: int) -> None:
        self.size, self.rank = len(workers), rank
        self._workers = workers
        self._others_know = False  # Whether all know of the error that is being raised
        # Left to choose, TensorFlow passes the gradients round a ring by way of the hosts' memory.
        ways = tf.distribute.experimental.CommunicationImplementation
        options = tf.distribute.experimental.CommunicationOptions(
            implementation=ways.NCCL if has_gpu() else ways.AUTO
        )
        self.strategy = tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)

    def exchange(self, message: bytes) -> list[bytes]:
        messages, failed = self._exchange(message, is_error=False)
        if failed.any():
            self._others_know = True
            kind, text, check = json.loads(messages[failed.argmax()])
            text = f"on {self._workers[failed.argmax()]}: {text}"
            raise CheckFailed(text, check) if check else InputError(text) if kind else WorkerLost(text)
        return messages

    @contextmanager
    def together(self) -> Iterator[None]:
        """A worker that fails says so in place of its next message."""
        self._others_know = False
        try:
            yield
            self.exchange(b"")
        except _PEER_ERRORS as error:
            raise WorkerLost(
                f"{self._workers[self.rank]} has lost another worker ({type(error).__name__}). "
                f"Start all of them again with {option('resume', True)}."
            ) from None
        except (Exception, KeyboardInterrupt) as error:
            if self._others_know or isinstance(error, Interrupted) or self._report(error):
                self._part()
            raise
        self._part()

    def _report(self, error: BaseException) -> bool:
        """Whether the others have heard. If not, they find that this process has gone."""
        is_known = isinstance(error, InputError | CheckFailed)
        report = is_known, str(error) if is_known else repr(error), getattr(error, "check", "")
        try:
            self._exchange(json.dumps(report).encode(), True, _SECONDS_TO_REPORT)
        except tf.errors.OpError:
            return False
        return True

    def _part(self) -> None:
        """Waits until all have the last message, which would be lost if its sender exited too soon.

        This wait may fail for the same reason, and that does no harm.
        """
        with suppress(tf.errors.OpError):
            self._summed(np.zeros(self.size, np.int64), 1, _SECONDS_TO_REPORT)

    def _exchange(self, message: bytes, is_error: bool, seconds: int = 0) -> tuple[list[bytes], Array]:
        """Each worker fills its own part of an array of zeros, and the arrays are added up."""
        heads = np.zeros((self.size, 2), np.int64)
        heads[self.rank] = len(message), is_error
        sizes, failed = self._summed(heads, 0, seconds).T
        starts = np.cumsum(sizes) - sizes
        # TensorFlow keeps a record of each key for good, and a key has one shape: so sizes are rounded up.
        power = max(3, int(sizes.sum()).bit_length())
        whole = np.zeros(2**power, np.uint8)
        whole[starts[self.rank] :][: len(message)] = np.frombuffer(message, np.uint8)
        found = self._summed(whole.view(np.int64), power, seconds).tobytes()
        return [found[start : start + size] for start, size in zip(starts, sizes, strict=True)], failed

    def _summed(self, values: Array, key: int, seconds: int) -> Array:
        with tf.device("CPU:0"):
            total = tf.raw_ops.CollectiveReduceV2(
                input=values,
                group_size=self.size,
                group_key=_GROUP,
                instance_key=_FIRST_INSTANCE + key,
                ordering_token=[],
                merge_op="Add",
                final_op="Id",
                timeout_seconds=seconds,
            )
        return np.asarray(total)


@cache  # TensorFlow can join one cluster in the life of a process.
def connect(workers: tuple[str, ...], rank: int, quiet: bool) -> Workers:
    if not quiet:
        print_message(f"This is {workers[rank]}, waiting for all {len(workers)} of TF_CONFIG")
    try:
        with _interruptible():
            return Workers(workers, rank)
    except RuntimeError as error:
        raise InputError(
            f"cannot join the workers of TF_CONFIG after TensorFlow has been used: {error}"
        ) from None
    except tf.errors.OpError as error:
        raise WorkerLost(
            f"cannot join the workers of TF_CONFIG: {error.message.splitlines()[0]}. "
            "Check that its addresses are right and this one's port is free."
        ) from None


@contextmanager
def _interruptible() -> Iterator[None]:
    """Python would hold Ctrl-C back until TensorFlow had stopped waiting."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_DFL))
        yield
