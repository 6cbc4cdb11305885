"""Drawing raw batches from an input function, whichever form it takes, with its randomness seeded."""

import inspect
import random
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, count
from operator import attrgetter
from typing import Any

import numpy as np

from seqyard.data.reading import ReadLog, reading
from seqyard.errors import ContractError


@contextmanager
def preserved_random_state() -> Iterator[None]:
    """Leaves the global generators of `random` and `np.random` as they were found."""
    python, numpy = random.getstate(), np.random.get_state(legacy=False)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


class Seeder:
    """Gives each draw its own random state, as a function of `key` and the draw's number."""

    def __init__(self, *key: int) -> None:
        self._key = key
        self.rng = np.random.default_rng(0)

    def seed(self, draw: int) -> int:
        """Seeds `rng`, `random` and `np.random`, and returns a seed for TensorFlow.

        `rng` stays the same object, because a closure made at an earlier draw may hold it.
        """
        own, shared = np.random.SeedSequence(len(self._key), spawn_key=(*self._key, draw)).spawn(2)
        self.rng.bit_generator.state = np.random.PCG64(own).state
        words = shared.generate_state(5)
        np.random.seed(words[:2])
        random.seed(words[2:4].tobytes())
        return int(words[4] >> 1)


class Pass:
    """One pass over a task's data, from one call of its input function. It may never end.

    The draws that are `skipped` are not made, which only a source with no state of its own can bear. `step`
    tells which step the next batch is for.

    Attributes:
        finite: true once the source is known to end, as a list or a dataset of known size does.
        is_function: true once the source is known to be a function that makes one batch a call.
        takes_step: true once it is known to be one that takes `step`.
    """

    def __init__(
        self,
        make_source: Callable[[], Any],
        seeder: Seeder,
        log: ReadLog,
        step: Callable[[], int],
        first: bool = True,
        skipped: range = range(0),
    ) -> None:
        self._skipped = skipped
        self._log = log
        self._first = first
        self._make_source = make_source
        self._seeder = seeder
        self._step = step
        self.finite = self.is_function = self.takes_step = False

    def __iter__(self) -> Iterator[Any]:
        batches = self._open()  # Its first item comes from draw 0, which also covers the input function.
        for draw in chain(range(self._skipped.start), count(self._skipped.stop)):
            try:
                with preserved_random_state(), reading(self._log):
                    self._seeder.seed(draw)
                    batch = next(batches, self)
            except AttributeError as error:
                if advice := tf1_advice(error):
                    raise ContractError(advice) from None
                raise
            if batch is self:
                return
            yield batch

    def _source(self) -> Any:
        seed = self._seeder.seed(0)
        # Seeding TensorFlow drops its compiled kernels, so later passes let its generator run on.
        if self._first and _tensorflow():
            _tensorflow().seed_eager(seed)
        return self._make_source()

    def _open(self) -> Iterator[Any]:
        source = self._source()
        if not callable(source):
            yield from self._iterate(source)
            return
        call = self._bound(source)
        try:
            first = call()
        except StopIteration:
            return
        except _mode_errors() as error:  # Code written for TF1 may run only in a graph.
            failure = error
        else:
            yield from self._after(first, call)
            return
        if not _tensorflow().needs_graph(self._bound(self._source()), runs_eagerly=False):
            raise failure
        yield from _tensorflow().graph_batches(self._bound(self._source()), self._seeder.rng)

    def _after(self, first: Any, call: Callable[[], Any]) -> Iterator[Any]:
        """The batches of a function whose first call gave `first`."""
        if _is_many(first):
            if self.takes_step:
                raise ContractError(
                    "its inner function takes `step`, so it should return one batch a call; it returned "
                    f"a {type(first).__name__} of them, for which the step would never change."
                )
            yield from self._iterate(first)
            return
        self.is_function = True
        if not (_tensorflow() and _tensorflow().holds_tensors(first)):
            yield first
            yield from _calls(call)
            return
        is_graph = _tensorflow().needs_graph(call, runs_eagerly=True)
        batches = _tensorflow().graph_batches if is_graph else _tensorflow().eager_batches
        yield from batches(self._bound(self._source()), self._seeder.rng)

    def _bound(self, function: Callable[..., Any]) -> Callable[[], Any]:
        offered = {"rng": lambda: self._seeder.rng, "step": self._step}
        taken = offered.keys() & inspect.signature(function).parameters
        self.takes_step = "step" in taken
        return lambda: function(**{name: offered[name]() for name in taken})

    def _iterate(self, source: Any) -> Any:
        if _tensorflow() and _tensorflow().is_dataset(source):
            self.finite = _tensorflow().has_known_end(source)
            return iter(_tensorflow().on_demand(source))
        if not _is_many(source):
            raise ContractError(
                "the input function should return a function that makes one batch a call, a "
                f"tf.data.Dataset, or an iterable of batches; it returned {type(source).__name__}."
            )
        self.finite = isinstance(source, list)
        return iter(source)


def _calls(call: Callable[[], Any]) -> Iterator[Any]:
    try:
        while True:
            yield call()
    except StopIteration:
        return


def _is_many(value: Any) -> bool:
    """True for a collection of batches, and false for one batch or something that is neither."""
    if isinstance(value, list):
        return bool(value) and isinstance(value[0], tuple | list)
    return (
        isinstance(value, Iterable)
        and not isinstance(value, tuple | Mapping | str)
        and not hasattr(value, "shape")
    )


def _tensorflow() -> Any:
    """The adapters for TensorFlow if it is loaded. If not, the plugin cannot be using it."""
    if not sys.modules.get("tensorflow"):
        return None
    from seqyard.backend.tf import inputs

    return inputs


def _mode_errors() -> tuple[type[Exception], ...]:
    return _tensorflow().MODE_ERRORS if _tensorflow() else ()


_MISSING = re.compile(r"module 'tensorflow([\w.]*)' has no attribute '(\w+)'")


def tf1_advice(error: BaseException) -> str | None:
    """What to do, if `error` comes from using a name that TensorFlow 2 has moved or dropped."""
    found = _MISSING.search(str(error)) if isinstance(error, AttributeError) else None
    if not found:
        return None
    name = f"{found[1].removeprefix('._api.v2')}.{found[2]}".lstrip(".").removeprefix("compat.v1.")
    if name == "contrib":
        return "tf.contrib is gone from TensorFlow 2; docs/tf1.md lists what takes its place."
    try:
        attrgetter(name)(sys.modules["tensorflow"].compat.v1)
    except AttributeError:
        return None
    return (
        f"tf.{name} is TensorFlow 1's. Change only the import line, to `import tensorflow.compat.v1 as tf`; "
        "see docs/tf1.md."
    )
