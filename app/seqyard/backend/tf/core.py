"""What `seqyard.backend` offers, on TensorFlow."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.python.eager.record import could_possibly_record

from seqyard.backend.portable import ALLOWS_TF32, while_set
from seqyard.backend.tf.processor import cpu_gains_from_bfloat16 as cpu_gains_from_bfloat16
from seqyard.errors import memory_errors

Tensor: TypeAlias = Any

FOR_ONNX = ContextVar("FOR_ONNX", default=False)  # True while a function is traced to be converted
_IN_COMPILED = ContextVar("IN_COMPILED", default=False)

# TensorFlow counts traces by a function's code, so it would warn whenever a process trains several models.
tf.get_logger().addFilter(lambda record: not (_IN_COMPILED.get() and "retracing" in record.getMessage()))


class Compiled:
    """`function` as a graph, from arrays to arrays.

    A size that differs between calls becomes dynamic, so the number of traces stays small. With
    `any_length`, the first two axes of every argument are dynamic from the start, and only other sizes
    trace again. `variables` are those that it reads or assigns, which a graph finds by itself.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        jit: bool = False,
        any_length: bool = False,
        autograph: bool = True,
        variables: Sequence[Any] = (),
    ) -> None:
        self._make = partial(tf.function, function, jit_compile=jit, autograph=autograph)
        self._graph = None if any_length else self._make(reduce_retracing=True)
        self.once = for_few_calls(function, variables)  # For a call that is not worth a trace
        self._by_sizes: dict[tuple[Any, ...], Any] = {}

    @memory_errors()
    def __call__(self, *arguments: Any) -> Any:
        graph, tensors = self._prepared(arguments)
        with _float32_products(), while_set(_IN_COMPILED, True):
            return tf.nest.map_structure(lambda tensor: tensor.numpy(), graph(*tensors))

    def trace(self, *arguments: Any) -> None:
        """Makes the graph that a call would make, without running it."""
        graph, tensors = self._prepared(arguments)
        graph.get_concrete_function(*tensors)

    def _prepared(self, arguments: Any) -> tuple[Any, Any]:
        def open_ended(tensor: Tensor) -> Any:
            sizes = [None if axis < 2 else size for axis, size in enumerate(tensor.shape)]
            return tf.TensorSpec(sizes, tensor.dtype)

        tensors = tf.nest.map_structure(tf.convert_to_tensor, arguments)
        if self._graph is not None:
            return self._graph, tensors
        sizes = tuple(tuple(tensor.shape)[2:] for tensor in tf.nest.flatten(tensors))
        if sizes not in self._by_sizes:
            self._by_sizes[sizes] = self._make(input_signature=tf.nest.map_structure(open_ended, tensors))
        return self._by_sizes[sizes], tensors


def stepping(function: Callable[..., Any], variables: Sequence[Any]) -> Callable[..., Any]:
    """As `Compiled`, for a function that is given its own results again, which therefore stay tensors.

    It is traced once. Every size is free, but for the heads and the size of a cache `[B, heads, S, size]`.
    """
    graphs: list[Any] = []

    def spec(tensor: Tensor) -> Any:
        shape = tensor.shape
        return tf.TensorSpec(
            [None, shape[1], None, shape[3]] if len(shape) == 4 else [None] * len(shape), tensor.dtype
        )

    @memory_errors()
    def run(*arguments: Any) -> Any:
        tensors = tf.nest.map_structure(tf.convert_to_tensor, arguments)
        if not graphs:
            graphs.append(tf.function(function, tf.nest.map_structure(spec, tensors), autograph=False))
        with _float32_products(), while_set(_IN_COMPILED, True):
            return graphs[0](*tensors)

    return run


def for_few_calls(function: Callable[..., Any], variables: Sequence[Any]) -> Callable[..., Any]:
    """As `Compiled`, for a few calls on small arrays. Running those eagerly is quicker than tracing."""

    @memory_errors()
    def run(*arguments: Any) -> Any:
        with _float32_products():
            found = function(*tf.nest.map_structure(tf.convert_to_tensor, arguments))
        return tf.nest.map_structure(lambda tensor: tf.convert_to_tensor(tensor).numpy(), found)

    return run


@contextmanager
def _float32_products() -> Iterator[None]:
    """TensorFlow's switch for TensorFloat-32 is the whole process's, and is on by default."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(ALLOWS_TF32.get())
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


@contextmanager
def determinism(is_wanted: bool) -> Iterator[None]:
    """A scope in which a GPU uses only kernels that add up in a fixed order."""
    from tensorflow.python.framework import config

    switches = is_wanted and not config.is_op_determinism_enabled()
    if switches:
        config.enable_op_determinism()
    try:
        yield
    finally:
        if switches:
            config.disable_op_determinism()


def gradients_of(objective: Callable[[], tuple[Tensor, Any]], model: Any) -> tuple[list[Tensor], Any]:
    """The gradients of `objective`'s first result for the model's trained weights, and its second result."""
    with tf.GradientTape() as tape:
        loss, found = objective()
    weights = model.trainable_variables
    # The tape's own `unconnected_gradients="zero"` fails on a Keras variable.
    pairs = zip(tape.gradient(loss, weights), weights, strict=True)
    return [tf.zeros_like(weight) if gradient is None else gradient for gradient, weight in pairs], found


def records_gradients() -> bool:
    """Whether a tape is open, so that what is now being traced is for training."""
    return bool(could_possibly_record())


def dense(gradient: Tensor) -> Tensor:
    """An embedding's gradient lists only some rows, and `keras.ops` would go on treating it as sparse."""
    return tf.convert_to_tensor(gradient)


def stored_values(variables: Sequence[Any]) -> list[tuple[Any, Tensor]]:
    """What a new `keras.StatelessScope` must be given so that `variables` keep their values in it."""
    return []


def build_by(call: Callable[[], object]) -> None:
    """Makes a call only for the weights that it creates."""
    call()


def before_each_variable(notify: Callable[[int], None]) -> Any:
    """A scope in which `notify` is told each Keras variable's size before any memory is taken for it."""

    def create(proceed: Callable[..., Any], **options: Any) -> Any:
        notify(tf.TensorShape(options.get("shape")).num_elements() or 0)
        return proceed(**options)

    return tf.variable_creator_scope(create)


def scan(body: Callable[[Any, Any], Any], carry: Any, xs: Any, assigned: Sequence[Any] = ()) -> Any:
    """Each `carry = body(carry, x)` along the first axis of `xs`, stacked. It may change `assigned`.

    `keras.ops.scan` sets no bound on its loop, so XLA cannot compile its gradient.
    """
    return tf.scan(body, xs, carry)


def unroll(
    step: Callable[[Tensor, Any], Any], x: Tensor, state: Any, width: int, assigned: Sequence[Any] = ()
) -> tuple[Tensor, Any]:
    """Each `output, state = step(x[:, t], state)`, as `[B, T, width]` and the last state.

    Unlike `scan` it keeps no earlier state, and unlike Keras's RNN layer it may change `assigned` on JAX.
    """
    steps, batch = tf.shape(x)[1], x.shape[0]
    inputs = tf.TensorArray(x.dtype, steps, element_shape=(batch, x.shape[2])).unstack(
        tf.transpose(x, [1, 0, 2])
    )

    def turn(t: Tensor, outputs: Any, state: Any) -> Any:
        output, after = step(inputs.read(t), state)
        tf.nest.map_structure(lambda new, old: new.set_shape(old.shape), after, state)
        return t + 1, outputs.write(t, output), after

    start = tf.constant(0), tf.TensorArray(x.dtype, steps, element_shape=(batch, width)), state
    _, outputs, state = tf.while_loop(lambda t, *_: t < steps, turn, start, maximum_iterations=steps)
    return tf.ensure_shape(tf.transpose(outputs.stack(), [1, 0, 2]), (*x.shape[:2], width)), state


def differentiable_while(
    goes_on: Callable[..., Tensor], body: Callable[..., Any], start: Any, most: int
) -> Any:
    """`keras.ops.while_loop` for at most `most` turns, with a gradient."""
    return tf.while_loop(goes_on, body, start, maximum_iterations=most)


@contextmanager
def graphs_released() -> Iterator[None]:
    """Frees the graphs that are traced within it, which `tf.custom_gradient` would keep for good."""
    from tensorflow.python.framework import ops

    registry = ops._gradient_registry._registry
    before = set(registry)
    try:
        yield
    finally:
        for name in [name for name in registry if name.startswith("CustomGradient") and name not in before]:
            del registry[name]


def is_symbolic(value: Tensor) -> bool:
    """True while a graph is being traced, when `value` has no content yet."""
    return bool(tf.is_symbolic_tensor(value))


def rank(value: Tensor) -> Tensor:
    """The rank as a tensor, which a graph may learn only when it runs."""
    return tf.rank(value)


def after_assert(value: Tensor, condition: Tensor, message: str) -> Tensor:
    """`value`, computed only once `condition` has held. XLA drops the assertion, and ONNX has none."""
    if FOR_ONNX.get():
        return value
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


def gather(values: Tensor, rows: Tensor) -> Tensor:
    """`ops.take` on the first axis, without the seven operations that it spends on negative rows."""
    return tf.gather(values, rows)


def in_xla() -> bool:
    """True while a function is being traced for XLA."""
    return tf.__internal__.get_enclosing_xla_context() is not None


def free_shapes() -> bool:
    """Whether a size may change from one turn of a loop to the next, or one call to the next at no cost."""
    return not in_xla()


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def gpu_names() -> list[str]:
    gpus = tf.config.get_visible_devices("GPU")
    return [tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name) for gpu in gpus]


def gpu_capabilities() -> list[tuple[int, int] | None]:
    """Each GPU's CUDA compute capability, such as (7, 0) for a V100."""
    gpus = tf.config.get_visible_devices("GPU")
    return [tf.config.experimental.get_device_details(gpu).get("compute_capability") for gpu in gpus]


def profiler(folder: str) -> Any:
    """A scope whose work is traced into `folder`, for TensorBoard's profile dashboard."""
    return tf.profiler.experimental.Profile(folder)


def profiled_step(step: int) -> Any:
    """A scope that the profiler counts as one step."""
    return tf.profiler.experimental.Trace("train", step_num=step, _r=1)
