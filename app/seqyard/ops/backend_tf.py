"""The few things that `keras.ops` cannot say, written for TensorFlow."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import tensorflow as tf

from seqyard.errors import OUT_OF_MEMORY, InputError

Tensor: TypeAlias = Any


class Compiled:
    """`function` as a graph, from arrays to arrays.

    A size that differs between calls becomes dynamic, so the number of traces stays small. With
    `any_length`, the first two axes of every argument are dynamic from the start, and there is one trace.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        jit: bool = False,
        any_length: bool = False,
        autograph: bool = True,
    ) -> None:
        self._make = partial(tf.function, function, jit_compile=jit, autograph=autograph)
        self._graph = None if any_length else self._make(reduce_retracing=True)

    def __call__(self, *arguments: Any) -> Any:
        graph, tensors = self._prepared(arguments)
        try:
            return tf.nest.map_structure(lambda tensor: tensor.numpy(), graph(*tensors))
        except tf.errors.ResourceExhaustedError:
            raise InputError(OUT_OF_MEMORY) from None

    def trace(self, *arguments: Any) -> None:
        """Makes the graph that a call would make, without running it."""
        graph, tensors = self._prepared(arguments)
        graph.get_concrete_function(*tensors)

    def _prepared(self, arguments: Any) -> tuple[Any, Any]:
        def open_ended(tensor: Tensor) -> Any:
            sizes = [None if axis < 2 else size for axis, size in enumerate(tensor.shape)]
            return tf.TensorSpec(sizes, tensor.dtype)

        tensors = tf.nest.map_structure(tf.convert_to_tensor, arguments)
        if self._graph is None:
            self._graph = self._make(input_signature=tf.nest.map_structure(open_ended, tensors))
        return self._graph, tensors


compiled = Compiled


def before_each_variable(notify: Callable[[int], None]) -> Any:
    """A scope in which `notify` is told each Keras variable's size before any memory is taken for it."""

    def create(proceed: Callable[..., Any], **options: Any) -> Any:
        notify(tf.TensorShape(options.get("shape")).num_elements() or 0)
        return proceed(**options)

    return tf.variable_creator_scope(create)


def scan(body: Callable[[Any, Any], Any], carry: Any, xs: Any) -> Any:
    """Each `carry = body(carry, x)` along the first axis of `xs`, stacked.

    `keras.ops.scan` sets no bound on its loop, so XLA cannot compile its gradient.
    """
    return tf.scan(body, xs, carry)


def is_symbolic(value: Tensor) -> bool:
    """True while a graph is being traced, when `value` has no content yet."""
    return bool(tf.is_symbolic_tensor(value))


def rank(value: Tensor) -> Tensor:
    """The rank as a tensor, which a graph may learn only when it runs."""
    return tf.rank(value)


def after_assert(value: Tensor, condition: Tensor, message: str) -> Tensor:
    """`value`, computed only once `condition` has held. XLA drops the assertion."""
    with tf.control_dependencies([tf.debugging.Assert(condition, [message.replace("'", "")])]):
        return tf.identity(value)


def random_shorts(shape: Tensor, seed: Tensor) -> Tensor:
    """Uniform int16 values, two from each 32 random bits."""
    count = tf.reduce_prod(shape)
    words = tf.random.stateless_uniform([(count + 1) // 2], seed, None, None, tf.int32)
    return tf.reshape(tf.reshape(tf.bitcast(words, tf.int16), [-1])[:count], shape)


def rows_of(table: Any, ids: Tensor) -> Tensor:
    """The rows `ids` of a Keras variable that is never read whole while training.

    Once a variable has had a sparse update, TensorFlow copies it at each whole read, as `ops.take` makes.
    """
    return tf.gather(table.value, ids)


def in_xla() -> bool:
    """True while a function is being traced for XLA."""
    return tf.__internal__.get_enclosing_xla_context() is not None


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def device_name() -> str:
    gpus = tf.config.list_physical_devices("GPU")
    if not gpus:
        return "CPU"
    return f"GPU ({tf.config.experimental.get_device_details(gpus[0]).get('device_name', gpus[0].name)})"
