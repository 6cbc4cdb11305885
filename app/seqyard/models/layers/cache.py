"""Causal attention over a cache with a fixed number of slots, as a decoder needs it to generate.

Each row fills its slots from the first, so a token's slot is its position. An ONNX export writes into the
cache where it lies, and reads only the slots that are filled.
"""

from keras import ops

from seqyard.backend import Tensor, free_shapes, fused, matmul
from seqyard.data.batch import Array
from seqyard.models.layers.core import attention_weights
from seqyard.models.layers.rotary import turned
from seqyard.objectives.base import RULED_OUT

Cache = tuple[Tensor, Tensor]  # One layer's keys and values, `[B, key_heads, slots, size]`

_FUSED_SIZE = 16  # onnxruntime's operator takes heads whose size is a multiple of this.


class NewTokens:
    """T more tokens for each row, of which `lengths` `[B]` are real and the rest is padding.

    Each row has `filled` `[B]` slots before them, and must have T free. With `frequencies` `[size / 2]`,
    positions are rotary.
    """

    def __init__(self, filled: Tensor, lengths: Tensor, steps: Tensor, frequencies: Array | None) -> None:
        self.positions = filled[:, None] + ops.arange(steps, dtype="int32")  # [B, T]
        self._turns = _turns(self.positions[:, None], frequencies)
        most = ops.max(filled) + steps
        # Only the operator reads these, and a compiler could not size them.
        tables = (free_shapes() and _turns(ops.arange(most, dtype="int32"), frequencies)) or [None, None]
        self._for_operator = [ops.maximum(filled + lengths - 1, 0), most, *tables, *[None] * 7, lengths]

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, cache: Cache) -> tuple[Tensor, Cache]:
        """From unturned `[B, T, heads * size]` to the same, and `cache` with the keys and values."""
        _, key_heads, _, size = cache[0].shape
        results = self._attended(queries, keys, values, cache)
        if size % _FUSED_SIZE == 0:
            results = fused(
                "com.microsoft.GroupQueryAttention",
                [queries, keys, values, *cache, *self._for_operator],
                results,
                num_heads=queries.shape[2] // size,
                kv_num_heads=key_heads,
                do_rotary=int(bool(self._turns)),
            )
        return results[0], (results[1], results[2])

    def _attended(self, queries: Tensor, keys: Tensor, values: Tensor, cache: Cache) -> list[Tensor]:
        (batch, steps), (_, key_heads, slots, size) = ops.shape(self.positions), ops.shape(cache[0])
        heads = queries.shape[2] // size
        queries, keys, values = (
            ops.swapaxes(ops.reshape(x, (batch, steps, x.shape[2] // size, size)), 1, 2)
            for x in (queries, keys, values)
        )  # [B, heads or key_heads, T, size]
        if self._turns:
            queries, keys = turned(queries, *self._turns), turned(keys, *self._turns)
        rows, columns = (ops.arange(count, dtype="int32")[:, None] for count in (batch, key_heads))
        axes = rows[:, None], columns, self.positions[:, None]
        places = ops.stack([ops.broadcast_to(axis, (batch, key_heads, steps)) for axis in axes], -1)
        keys, values = (
            ops.scatter_update(old, ops.reshape(places, (-1, 3)), ops.reshape(new, (-1, size)))
            for old, new in zip(cache, (keys, values), strict=True)
        )

        group = heads // key_heads  # These heads share their keys, so they are read as further steps.
        allowed = ops.arange(slots, dtype="int32") <= ops.tile(self.positions, (1, group))[:, None, :, None]
        queries = ops.reshape(queries * size**-0.5, (batch, key_heads, group * steps, size))
        scores = matmul(queries, keys, transposed=True) + ops.where(allowed, 0.0, RULED_OUT)
        mixed = ops.reshape(matmul(attention_weights(scores), values), (batch, heads, steps, size))
        return [ops.reshape(ops.swapaxes(mixed, 1, 2), (batch, steps, heads * size)), keys, values]


def _turns(positions: Tensor, frequencies: Array | None) -> list[Tensor]:
    """The cosines and sines of the positions' angles, if there are any."""
    if frequencies is None:
        return []
    angles = ops.cast(positions, "float32")[..., None] * frequencies
    return [ops.cos(angles), ops.sin(angles)]
