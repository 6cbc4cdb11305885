"""A padded batch of sequences, with reductions that ignore the padding."""

from keras import ops

from seqyard.backend import Tensor
from seqyard.errors import InputError
from seqyard.objectives.checks import guarded


class SequenceBatch:
    """`values` `[B, T, ...]` with a `mask` `[B, T]` that is 0 at padding and a positive weight elsewhere.

    Nothing that stands in the padding, not even NaN, reaches a result.
    """

    def __init__(self, values: Tensor, mask: Tensor) -> None:
        self.values = ops.convert_to_tensor(values)
        self.mask = ops.cast(mask, "float32")
        sizes = zip(self.values.shape, self.mask.shape, strict=False)
        if (
            ops.ndim(self.mask) != 2
            or ops.ndim(self.values) < 2
            or any(None not in pair and pair[0] != pair[1] for pair in sizes)
        ):
            raise InputError(
                "wanted values [B, T, ...] and a mask [B, T]; "
                f"found {list(self.values.shape)} and {list(self.mask.shape)}."
            )

    def with_pad_value(self, value: float) -> "SequenceBatch":
        """The same batch with `value` in its padding."""
        real = self._widened(self.mask > 0, ops.ndim(self.values))
        return SequenceBatch(ops.where(real, self.values, ops.cast(value, self.values.dtype)), self.mask)

    def weighted_sum(self, weights: Tensor) -> Tensor:
        """The sum over time of mask * weights * values.

        Weights `[B, T]` give `[B, ...]`. Weights `[B, Q, T]`, one row for each of Q queries, give
        `[B, Q, ...]`.
        """
        values = self.with_pad_value(0).values
        dtype = values.dtype if "float" in ops.dtype(values) else "float32"
        weights = ops.cast(weights, dtype)
        many = ops.ndim(weights) == 3
        weights, mask = weights if many else weights[:, None], ops.cast(self.mask[:, None], dtype)
        weights = ops.where(mask > 0, weights, ops.zeros_like(weights)) * mask  # [B, Q, T]
        rest = "cdefgh"[: ops.ndim(values) - 2]
        sums = ops.einsum(f"bqt,bt{rest}->bq{rest}", weights, ops.cast(values, dtype))
        return sums if many else sums[:, 0]

    def reduce_mean(self, allow_empty: bool = False) -> Tensor:
        """The mean over time, weighted by the mask. An empty row is an error, or 0 where allowed."""
        total = self.weighted_sum(ops.ones_like(self.mask))
        weight = self._widened(ops.sum(self.mask, axis=1), ops.ndim(total))
        return self._checked(ops.divide_no_nan(total, ops.cast(weight, total.dtype)), allow_empty)

    def reduce_max(self) -> Tensor:
        """The maximum over time. An empty row is an error."""
        is_float = "float" in ops.dtype(self.values)
        lowest = float("-inf") if is_float else ops.min(self.values)
        return self._checked(ops.max(self.with_pad_value(lowest).values, axis=1), allow_empty=False)

    def _checked(self, result: Tensor, allow_empty: bool) -> Tensor:
        checks = {"mask_non_negative": ops.all(self.mask >= 0)}
        if not allow_empty:
            checks["rows_not_empty"] = ops.all(ops.sum(self.mask, axis=1) > 0)
        return guarded(result, checks)

    @staticmethod
    def _widened(tensor: Tensor, rank: int) -> Tensor:
        return tensor[(..., *[None] * (rank - ops.ndim(tensor)))]
