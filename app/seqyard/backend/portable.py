"""The plain twins of TensorFlow's tuned kernels. JAX runs these, and the tests compare the two."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from keras import ops

Tensor = Any

# Whether a `Compiled` function may multiply float32 matrices with 10 bits of mantissa, as recent GPUs can
ALLOWS_TF32 = ContextVar("ALLOWS_TF32", default=False)
# Whether the large products that are now being traced multiply in bfloat16
BFLOAT16_PRODUCTS = ContextVar("BFLOAT16_PRODUCTS", default=False)
_NARROWEST = 64  # A narrower product saves less than its casts cost.


@contextmanager
def while_set(switch: ContextVar[bool], value: bool) -> Iterator[None]:
    token = switch.set(value)
    try:
        yield
    finally:
        switch.reset(token)


def in_bfloat16(right: Tensor) -> bool:
    """Whether a product with that right side is rounded. Its left side may have only a few rows."""
    return BFLOAT16_PRODUCTS.get() and all(size is None or size >= _NARROWEST for size in right.shape[-2:])


def matmul(a: Tensor, b: Tensor, transposed: bool = False) -> Tensor:
    """`a @ b` over the last two axes, which `transposed` swaps in `b`. The result has the type of `a`."""
    b = ops.swapaxes(b, -1, -2) if transposed else b
    if not in_bfloat16(b):
        return ops.matmul(a, b)
    return ops.cast(ops.matmul(ops.cast(a, "bfloat16"), ops.cast(b, "bfloat16")), a.dtype)


def affine(x: Tensor, kernel: Tensor, bias: Tensor = None, transposed: bool = False) -> Tensor:
    """`x @ kernel + bias`, for `x` `[..., F]`."""
    product = matmul(x, kernel, transposed)
    return product if bias is None else ops.add(product, bias)


def gelu(x: Tensor, approximate: bool) -> Tensor:
    return ops.gelu(x, approximate)


def silu(x: Tensor) -> Tensor:
    return ops.silu(x)


def sparse_cross_entropy(logits: Tensor, ids: Tensor, scored: Tensor) -> Tensor:
    """`logits` `[..., C]` and valid `ids` `[...]` to `[...]`, which is finite where not `scored`."""
    return ops.sparse_categorical_crossentropy(
        ids, ops.where(scored[..., None], logits, 0.0), from_logits=True
    )


def sums_by_id(values: Tensor, ids: Tensor, count: Tensor) -> Tensor:
    """From `values` `[B, S, T]` and `ids` `[B, S]`, each row's total for each id, `[B, count, T]`."""
    batch, positions, steps = ops.shape(values)
    rows = ops.broadcast_to(ops.arange(batch, dtype="int32")[:, None], (batch, positions))
    return ops.scatter(ops.stack([rows, ids], axis=-1), values, (batch, count, steps))


def fused(name: str, inputs: Sequence[Tensor], results: Sequence[Tensor], **attributes: Any) -> Any:
    return results


def reversed_rows(x: Tensor, lengths: Tensor) -> Tensor:
    """`[B, T, ...]` with each row reversed within its length. The padding stays where it is."""
    step = ops.arange(ops.shape(x)[1], dtype="int32")
    places = ops.where(step < lengths[:, None], lengths[:, None] - 1 - step, step)
    return ops.take_along_axis(x, places[(..., *[None] * (ops.ndim(x) - 2))], axis=1)


class Update:
    """Applies gradients with a Keras optimizer, which holds the moments and counts the steps.

    With `sparse`, an embedding's gradient may be applied to its rows alone, where that is the same.
    """

    def __init__(
        self, optimizer: Any, variables: Sequence[Any], clip_norm: float | None, sparse: bool
    ) -> None:
        self.optimizer = optimizer
        self._variables = list(variables)
        self._clip_norm = clip_norm
        # A user's optimizer may have its own choice.
        if not hasattr(optimizer, "_exclude_from_weight_decay"):
            optimizer.exclude_from_weight_decay([one for one in variables if not self.decays(one)])
        optimizer.build(variables)

    def __call__(self, gradients: Sequence[Tensor], rate: Tensor) -> Tensor:
        """Clips and applies `gradients`. Returns their norm before clipping."""
        norm = ops.sqrt(sum(ops.sum(ops.square(gradient)) for gradient in gradients))
        self.optimizer.learning_rate = rate
        self.optimizer.apply([gradient * self._clipping(norm) for gradient in gradients], self._variables)
        return norm

    @staticmethod
    def decays(variable: Any) -> bool:
        """Weight decay spares biases and gains."""
        return len(variable.shape) > 1

    def _clipping(self, norm: Tensor) -> Tensor:
        limit = self._clip_norm
        return limit / ops.maximum(norm, limit) if limit else ops.ones_like(norm)
