"""A batch of sequences packed step by step, and loops over those steps.

A packed tensor is `[N, F]`: the rows of step 0, then those of step 1, and so on. With a mask, only
real steps are packed and the longest row comes first, so a step's rows are the first few of the step
before's, and padding costs nothing.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from seqyard.backend.tf.core import Tensor

Body = Callable[[Sequence[Tensor], Sequence[Tensor]], tuple[Sequence[Tensor], Sequence[Tensor]]]
# Unrolling saves a fixed time a step and costs about a second of tracing, which a narrow layer never repays.
_UNROLLED_STEPS, _UNROLLED_WIDTH = 64, 192


class Steps:
    """The steps of `x` `[B, T, F]`, for a layer of `width` units."""

    def __init__(self, x: Tensor, mask: Tensor, width: int) -> None:
        self._shape = x.shape[:2]
        self._batch, self._count = (tf.shape(x)[i] if n is None else n for i, n in enumerate(self._shape))
        short = isinstance(self._count, int) and self._count <= _UNROLLED_STEPS
        self._unrolled = tf.executing_eagerly() or (short and width >= _UNROLLED_WIDTH)
        self._masked = mask is not None
        if not self._masked:
            return
        seen = tf.cumsum(tf.cast(mask, tf.int32), axis=1)  # [B, T] the real steps so far
        self._order = tf.argsort(seen[:, -1], direction="DESCENDING", stable=True)
        lengths = tf.gather(seen[:, -1], self._order)
        self._sizes = tf.reduce_sum(tf.cast(tf.range(self._count)[:, None] < lengths, tf.int32), axis=1)
        self._starts = tf.cumsum(self._sizes, exclusive=True)
        # [B, T] where the latest real step is packed, counting from 1; 0 before the first
        starts = tf.gather(self._starts, tf.maximum(seen - 1, 0))
        self._places = tf.where(seen > 0, starts + tf.math.invert_permutation(self._order)[:, None] + 1, 0)
        real = tf.cast(tf.where(mask), tf.int32)  # [N, 2]
        self._sources = tf.gather(real, tf.math.invert_permutation(tf.gather_nd(self._places, real) - 1))

    def pack(self, x: Tensor) -> Tensor:
        if self._masked:
            return tf.gather_nd(x, self._sources)
        return tf.reshape(tf.transpose(x, [1, 0, 2]), [-1, x.shape[-1]])

    def unpack(self, packed: Tensor) -> Tensor:
        if self._masked:
            return tf.gather_nd(tf.pad(packed, [[1, 0], [0, 0]]), self._places[..., None])
        x = tf.transpose(self._by_step(packed), [1, 0, 2])
        x.set_shape([*self._shape, None])
        return x

    def in_order(self, state: Tensor) -> Tensor:
        """`[B, H]` with its rows in the order of a packed step's."""
        return tf.gather_nd(state, self._order[:, None]) if self._masked else state

    def last(self, packed: Tensor, first: Tensor) -> Tensor:
        """`[B, H]`, each row's value at its last real step, or `first` if it has none."""
        if not self._masked:
            return tf.reshape(packed[-self._batch :], tf.shape(first))
        place = self._places[:, -1:]
        return tf.where(place > 0, tf.gather_nd(tf.pad(packed, [[1, 0], [0, 0]]), place), first)

    def all_rows(self, value: Tensor) -> Tensor:
        """The rows of one step, with zeros for those that it lacks."""
        return _padded(value, [[0, self._batch - tf.shape(value)[0]], [0, 0]]) if self._masked else value

    def join(self, values: Any) -> Tensor:
        """One of `sweep`'s results as a packed tensor."""
        if self._unrolled:
            return tf.concat(values, axis=0)
        return tf.ensure_shape(values.concat(), [None, values.element_shape[-1]])

    def sweep(self, body: Body, state: Sequence[Tensor], inputs: Sequence[Any], reverse: bool = False) -> Any:
        """Each `state, results = body(state, the step's rows of the inputs)`.

        An input is a packed tensor or a result of an earlier sweep. Returns the last state and the results.
        """
        if self._unrolled:
            inputs = [part if isinstance(part, list) else self._split(part) for part in inputs]
        if self._masked and reverse:
            state = [part[: self._sizes[-1]] for part in state]
        resized = self._resizing(reverse)

        def step(t: Tensor, state: Sequence[Tensor]) -> Any:
            return body([resized(part, t) for part in state], [self._rows(part, t) for part in inputs])

        if self._unrolled:
            order, rows = -1 if reverse else 1, []
            for t in range(self._count)[::order]:
                state, results = step(t, state)
                rows.append(results)
            return state, [list(column) for column in zip(*rows[::order], strict=True)]

        def shape_of(part: Tensor) -> Any:
            return tf.TensorShape([None if self._masked else self._shape[0], part.shape[1]])

        def loop(done: Tensor, state: Sequence[Tensor], arrays: Any) -> Any:
            t = self._count - 1 - done if reverse else done
            state, results = step(t, state)
            for part in state:
                part.set_shape(shape_of(part))
            return done + 1, list(state), [a.write(t, r) for a, r in zip(arrays, results, strict=True)]

        # This trial step only tells the results' widths. Nothing uses it, so it is pruned from the graph.
        arrays = [
            tf.TensorArray(part.dtype, self._count, element_shape=shape_of(part), infer_shape=False)
            for part in step(self._count - 1 if reverse else 0, state)[1]
        ]
        return tf.while_loop(
            lambda done, *_: done < self._count,
            loop,
            (0, list(state), arrays),
            shape_invariants=(tf.TensorShape([]), list(map(shape_of, state)), [None] * len(arrays)),
            parallel_iterations=1,
        )[1:]

    def _by_step(self, packed: Tensor) -> Tensor:
        return tf.reshape(packed, [self._count, self._batch, packed.shape[-1]])

    def _split(self, packed: Tensor) -> Any:
        """Each step's rows. They share its memory, where a slice would copy it."""
        if self._masked:
            return tf.split(packed, self._sizes, num=self._count)
        return tf.unstack(self._by_step(packed))

    def _rows(self, values: Any, t: Tensor) -> Tensor:
        if isinstance(values, list):
            return values[t]
        if isinstance(values, tf.TensorArray):
            return values.read(t)
        start, size = (self._starts[t], self._sizes[t]) if self._masked else (t * self._batch, self._batch)
        return tf.slice(values, [start, 0], [size, values.shape[1]])

    def _resizing(self, reverse: bool) -> Callable[[Tensor, Tensor], Tensor]:
        """Gives a state the rows of step t. Forwards rows drop out, and backwards they join as zeros."""
        if not self._masked:
            return lambda value, t: value
        if reverse:
            joining = tf.pad(self._sizes[:-1] - self._sizes[1:], [[0, 1]])
            amounts = joining[:, None, None] * [[0, 1], [0, 0]]  # [T, 2, 2], as `tf.pad` takes them
        else:
            amounts = self._sizes[:, None]
        each = tf.unstack(amounts, self._count) if self._unrolled else amounts
        if reverse:
            return lambda value, t: _padded(value, each[t])
        return lambda value, t: _with_width(tf.strided_slice(value, [0], each[t]), value)


def _padded(value: Tensor, amounts: Tensor) -> Tensor:
    return _with_width(tf.pad(value, amounts), value)


def _with_width(rows: Tensor, like: Tensor) -> Tensor:
    rows.set_shape([None, like.shape[1]])
    return rows
