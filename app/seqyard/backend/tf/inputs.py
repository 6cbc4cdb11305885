"""Input functions that return TensorFlow tensors or datasets."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops.script_ops import _py_funcs

Call = Callable[[], Any]

_PYTHON_OPS = {"PyFunc", "PyFuncStateless"}
_ITERATOR_OPS = {"OneShotIterator"}
_RESEED_EVERY = 1000
# What TensorFlow raises when code for a graph is run eagerly, or the other way round
MODE_ERRORS = (tf.errors.OpError, AttributeError, RuntimeError, TypeError, ValueError)


def seed_eager(seed: int) -> None:
    tf.random.set_seed(seed)


def is_dataset(value: Any) -> bool:
    return isinstance(value, tf.data.Dataset)


def has_known_end(dataset: Any) -> bool:
    return int(dataset.cardinality()) >= 0


def on_demand(dataset: Any) -> Any:
    """`dataset` without the read-ahead that TensorFlow adds, which would draw before a step is seeded."""
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False
    options.experimental_optimization.map_parallelization = False
    return dataset.with_options(options)


def holds_tensors(batch: Any) -> bool:
    return any(tf.is_tensor(leaf) for leaf in tf.nest.flatten(batch))


def needs_graph(call: Call, runs_eagerly: bool) -> bool:
    """Whether `call` uses what misbehaves when run eagerly.

    Eagerly, `py_func` and `numpy_function` flatten the lists that they return, and a TF1 one-shot
    iterator starts again at each call. If `call` fails both ways and uses those, the graph's error is the
    one to mend, and is raised.
    """
    with _graph(0) as graph:
        try:
            call()
        except (*MODE_ERRORS, StopIteration) as error:
            if runs_eagerly or _wanted_values(error) or not _uses(graph, _PYTHON_OPS | _ITERATOR_OPS):
                return False
            raise
    return _uses(graph, _PYTHON_OPS | _ITERATOR_OPS)


def _wanted_values(error: Exception) -> bool:
    """Whether it comes from reading a tensor's values, as only eager code does."""
    return isinstance(error, tf.errors.OperatorNotAllowedInGraphError) or "symbolic" in str(error).lower()


def eager_batches(call: Call, rng: np.random.Generator) -> Iterator[Any]:
    """Seeding TensorFlow empties its kernel cache: too slow for every step, but needed now and then,
    as each seeded random op adds a kernel to it."""
    try:
        for draw in count(1):
            yield call()
            if draw % _RESEED_EVERY == 0:
                seed_eager(_seed(rng))
    except (StopIteration, tf.errors.OutOfRangeError):
        return


def graph_batches(call: Call, rng: np.random.Generator) -> Iterator[Any]:
    """Builds a new graph for each batch, so that what `call` draws in Python is not frozen into it.

    A graph with an iterator is kept instead, since it holds the place in the data.
    """
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    try:
        while True:
            with _graph(_seed(rng)) as graph:
                batch = call()
            session = tf.compat.v1.Session(graph=graph, config=config)
            with closing(session), _own_errors(graph):
                yield _run(session, batch)
                while _uses(graph, _ITERATOR_OPS):
                    yield _run(session, batch)
    except (StopIteration, tf.errors.OutOfRangeError):
        return


@contextmanager
def _own_errors(graph: Any) -> Iterator[None]:
    """Raises the error of a `py_func` itself, where a session gives only its text in an `OpError`."""
    errors: list[Exception] = []

    def noting(function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            errors.append(error)
            raise

    tokens = [op.get_attr("token").decode() for op in graph.get_operations() if op.type in _PYTHON_OPS]
    held = {token: partial(noting, _py_funcs._funcs[token]) for token in tokens}  # The table's hold is weak.
    _py_funcs._funcs.update(held)
    try:
        yield
    except tf.errors.OpError:
        if errors and not isinstance(errors[0], StopIteration):
            raise errors[0] from errors[0].__cause__
        raise


@contextmanager
def _graph(seed: int) -> Iterator[Any]:
    logger = tf.get_logger()
    level = logger.level
    logger.setLevel("ERROR")  # py_func prints a long notice that it is deprecated.
    try:
        with tf.Graph().as_default() as graph:
            graph.seed = seed
            yield graph
    finally:
        logger.setLevel(level)


def _run(session: Any, batch: Any) -> Any:
    leaves = tf.nest.flatten(batch)
    values = session.run({i: leaf for i, leaf in enumerate(leaves) if tf.is_symbolic_tensor(leaf)})
    return tf.nest.pack_sequence_as(batch, [values.get(i, leaf) for i, leaf in enumerate(leaves)])


def _uses(graph: Any, op_types: set[str]) -> bool:
    return any(op.type in op_types for op in graph.get_operations())


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))
