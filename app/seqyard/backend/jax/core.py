"""What `seqyard.backend` offers, on JAX. The functions are described in `backend/tf/core.py`."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeAlias

import jax
import keras
import numpy as np

from seqyard.backend.portable import ALLOWS_TF32, while_set
from seqyard.errors import memory_errors

Tensor: TypeAlias = Any

_IS_DETERMINISTIC = ContextVar("IS_DETERMINISTIC", default=False)


class Compiled:
    """`function` under `jax.jit`, from arrays to arrays. Each new shape compiles again.

    It may read and assign the Keras `variables`. Any other variable is frozen at its first value.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        jit: bool = False,
        any_length: bool = False,
        autograph: bool = True,
        variables: Sequence[Any] = (),
    ) -> None:
        self._function = function
        self._variables = list(variables)
        self._jitted = jax.jit(self._pure)
        self._deterministic = jax.jit(self._pure, compiler_options={"xla_gpu_deterministic_ops": True})
        self.once = self.__call__

    @memory_errors()
    def __call__(self, *arguments: Any) -> Any:
        jitted = self._deterministic if _IS_DETERMINISTIC.get() else self._jitted
        with jax.default_matmul_precision("tensorfloat32" if ALLOWS_TF32.get() else "float32"):
            result, assigned = jitted([variable.value for variable in self._variables], arguments)
        for index, value in assigned.items():
            self._variables[index].assign(value)
        return jax.tree.map(np.array, jax.device_get(result))

    def trace(self, *arguments: Any) -> None:
        """Nothing to do: what is compiled for a shape does not depend on the shapes before it."""

    def _pure(self, values: list[Tensor], arguments: Any) -> tuple[Any, dict[int, Tensor]]:
        with keras.StatelessScope(list(zip(self._variables, values, strict=True))) as scope:
            before = list(map(scope.get_current_value, self._variables))
            result = self._function(*arguments)
        after = enumerate(map(scope.get_current_value, self._variables))
        return result, {index: value for index, value in after if value is not before[index]}


def stepping(function: Callable[..., Any], variables: Sequence[Any]) -> Callable[..., Any]:
    return Compiled(function, variables=variables)


def for_few_calls(function: Callable[..., Any], variables: Sequence[Any]) -> Callable[..., Any]:
    """Run eagerly, each operation would be compiled by itself."""
    return Compiled(function, variables=variables)


def determinism(is_wanted: bool) -> Any:
    return while_set(_IS_DETERMINISTIC, is_wanted)


def gradients_of(objective: Callable[[], tuple[Tensor, Any]], model: Any) -> tuple[list[Tensor], Any]:
    trained, others = model.trainable_variables, model.non_trainable_variables

    def pure(values: list[Tensor]) -> Any:
        mapping = [*zip(trained, values, strict=True), *stored_values(others)]
        with keras.StatelessScope(mapping, collect_losses=True) as scope:
            loss, found = objective()
        return loss, (found, list(map(scope.get_current_value, others)))

    gradients, (found, updated) = jax.grad(pure, has_aux=True)([variable.value for variable in trained])
    for variable, value in zip(others, updated, strict=True):
        variable.assign(value)
    return gradients, found


def dense(gradient: Tensor) -> Tensor:
    return gradient


def stored_values(variables: Sequence[Any]) -> list[tuple[Any, Tensor]]:
    return [(variable, variable.value) for variable in variables]


def build_by(call: Callable[[], object]) -> None:
    """The scope keeps the weights out of the trace, and gives them their values when it ends."""
    with keras.StatelessScope():
        jax.eval_shape(call)


def before_each_variable(notify: Callable[[int], None]) -> Any:
    """JAX has no such hook."""
    return nullcontext()


def scan(body: Callable[[Any, Any], Any], carry: Any, xs: Any, assigned: Sequence[Any] = ()) -> Any:
    return _scan(lambda x, carry: [body(carry, x)] * 2, xs, carry, assigned)[0]


def unroll(
    step: Callable[[Tensor, Any], Any], x: Tensor, state: Any, width: int, assigned: Sequence[Any] = ()
) -> tuple[Tensor, Any]:
    outputs, state = _scan(step, x.swapaxes(0, 1), state, assigned)
    return outputs.swapaxes(0, 1), state


def _scan(step: Callable[[Any, Any], Any], xs: Any, carry: Any, assigned: Sequence[Any]) -> tuple[Any, Any]:
    """The stacked outputs of `output, carry = step(x, carry)`, and the last carry."""

    def assign(values: list[Tensor]) -> None:
        for variable, value in zip(assigned, values, strict=True):
            variable.assign(value)

    def turn(both: Any, x: Any) -> Any:
        assign(both[1])
        output, carry = step(x, both[0])
        return (carry, [variable.value for variable in assigned]), output

    (carry, values), stacked = jax.lax.scan(turn, (carry, [variable.value for variable in assigned]), xs)
    assign(values)
    return stacked, carry


def differentiable_while(
    goes_on: Callable[..., Tensor], body: Callable[..., Any], start: Any, most: int
) -> Any:
    """JAX differentiates only a loop of known length, so the turns after the last do nothing."""

    def turn(_: Tensor, values: Any) -> Any:
        return jax.lax.cond(goes_on(*values), body, lambda *same: same, *values)

    return jax.lax.fori_loop(0, most, turn, start)


@contextmanager
def graphs_released() -> Iterator[None]:
    try:
        yield
    finally:
        jax.clear_caches()


def is_symbolic(value: Tensor) -> bool:
    return isinstance(value, jax.core.Tracer)


def rank(value: Tensor) -> Tensor:
    return value.ndim


def after_assert(value: Tensor, condition: Tensor, message: str) -> Tensor:
    """Compiled code cannot raise."""
    return value


def random_shorts(shape: Tensor, seed: Tensor) -> Tensor:
    return jax.lax.bitcast_convert_type(jax.random.bits(seed, shape, "uint16"), "int16")


def rows_of(table: Any, ids: Tensor) -> Tensor:
    return keras.ops.take(table, ids, axis=0)


def gather(values: Tensor, rows: Tensor) -> Tensor:
    return keras.ops.take(values, rows, axis=0)


def in_xla() -> bool:
    return True


def free_shapes() -> bool:
    return False


def cpu_gains_from_bfloat16() -> bool:
    """XLA's CPU kernels are not oneDNN's, and have not been seen to gain."""
    return False


def has_gpu() -> bool:
    return bool(gpu_names())


def gpu_names() -> list[str]:
    return [device.device_kind for device in _gpus()]


def gpu_capabilities() -> list[tuple[int, int] | None]:
    found = (re.fullmatch(r"(\d+)\.(\d+)", getattr(device, "compute_capability", "")) for device in _gpus())
    return [match and (int(match[1]), int(match[2])) for match in found]


def _gpus() -> list[Any]:
    return [device for device in jax.local_devices() if device.platform == "gpu"]


def profiler(folder: str) -> Any:
    return jax.profiler.trace(folder)


def profiled_step(step: int) -> Any:
    return jax.profiler.StepTraceAnnotation("train", step_num=step)
