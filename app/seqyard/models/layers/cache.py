"""Causal attention over a cache with a fixed number of slots, as a decoder needs it to generate.

Each row fills its slots from the first, so a token's slot is its position. An ONNX export writes into the
cache where it lies, and reads only the slots that are filled.
"""

from keras import ops

from seqyard.backend import Tensor
from seqyard.backend.fused import fused
from seqyard.data.batch import Array
from seqyard.models.layers.core import attention_weights
from seqyard.models.layers.rotary import turned
from seqyard.objectives.base import RULED_OUT

_FUSED_SIZE = 16  # onnxruntime's operator takes heads whose size is a multiple of this.


def attend_cached(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    cache: tuple[Tensor, Tensor],
    filled: Tensor,
    lengths: Tensor,
    frequencies: Array | None = None,
) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """What the new tokens read, `[B, T, heads * size]`, and `cache` with their keys and values.

    Args:
        queries: `[B, T, heads * size]` or `[B, T, heads, size]`. The same goes for `keys` and `values`.
        cache: keys and values `[B, key_heads, slots, size]`. Each row must have T slots free.
        filled: `[B]`, the tokens that each row has read before.
        lengths: `[B]`, how many of the T tokens are real. The padding follows them.
        frequencies: `[size / 2]`, for rotary positions. Queries and keys are given unturned.
    """
    batch, steps = ops.shape(queries)[:2]
    _, key_heads, _, size = cache[0].shape
    queries, keys, values = (
        ops.reshape(x, (batch, steps, x.shape[2] * size)) if ops.ndim(x) == 4 else x
        for x in (queries, keys, values)
    )
    results = _attended(queries, keys, values, cache, filled, frequencies)
    if size % _FUSED_SIZE == 0:
        most = ops.max(filled) + steps
        turns = [None, None] if frequencies is None else _turns(ops.arange(most, dtype="int32"), frequencies)
        last = ops.maximum(filled + lengths - 1, 0)
        results = fused(
            "com.microsoft.GroupQueryAttention",
            [queries, keys, values, *cache, last, most, *turns, *[None] * 7, lengths],
            results,
            num_heads=queries.shape[2] // size,
            kv_num_heads=key_heads,
            do_rotary=int(frequencies is not None),
        )
    return results[0], (results[1], results[2])


def _attended(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    cache: tuple[Tensor, Tensor],
    filled: Tensor,
    frequencies: Array | None,
) -> list[Tensor]:
    batch, steps, width = ops.shape(queries)
    _, key_heads, slots, size = ops.shape(cache[0])
    positions = filled[:, None] + ops.arange(steps, dtype="int32")  # [B, T]
    queries, keys, values = (
        ops.swapaxes(ops.reshape(x, (batch, steps, x.shape[2] // size, size)), 1, 2)
        for x in (queries, keys, values)
    )  # [B, heads or key_heads, T, size]
    if frequencies is not None:
        cos, sin = _turns(positions[:, None], frequencies)
        queries, keys = turned(queries, cos, sin), turned(keys, cos, sin)
    axes = ops.arange(batch, dtype="int32")[:, None, None], ops.arange(key_heads, dtype="int32")[:, None]
    places = ops.stack(
        [ops.broadcast_to(x, (batch, key_heads, steps)) for x in (*axes, positions[:, None])], -1
    )
    keys, values = (
        ops.scatter_update(old, ops.reshape(places, (-1, 3)), ops.reshape(new, (-1, size)))
        for old, new in zip(cache, (keys, values), strict=True)
    )

    group = width // size // key_heads  # These heads share their keys, so they are read as further steps.
    allowed = ops.arange(slots, dtype="int32") <= ops.tile(positions, (1, group))[:, None, :, None]
    queries = ops.reshape(queries * size**-0.5, (batch, key_heads, group * steps, size))
    scores = ops.matmul(queries, ops.swapaxes(keys, 2, 3)) + ops.where(allowed, 0.0, RULED_OUT)
    mixed = ops.reshape(ops.matmul(attention_weights(scores), values), (batch, width // size, steps, size))
    return [ops.reshape(ops.swapaxes(mixed, 1, 2), (batch, steps, width)), keys, values]


def _turns(positions: Tensor, frequencies: Array) -> list[Tensor]:
    angles = ops.cast(positions, "float32")[..., None] * frequencies
    return [ops.cos(angles), ops.sin(angles)]
