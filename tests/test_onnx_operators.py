"""Each converted operation against TensorFlow's own, on the operands at which two definitions may part."""

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from keras import ops

from seqyard import InputError
from seqyard.export.onnx.operators import converted

NAN, INF = np.nan, np.inf
WHOLE = np.array([[-7, -6, -1, 0, 1, 6, 7, 2**31 - 1, -(2**31) + 1]], np.int32)
DIVISORS = np.array([[3], [-3], [1], [-1], [384], [2**30 + 1]], np.int32)
LONG = np.array([[-(2**53) - 1, 2**53 + 1, 2**33, 2**33 + 1, -5, 2**31, 2**31 + 7, 0]], np.int64)
FLOATS = np.array(
    [[-100, -7.5, -2.5, -1.5, -0.5, -1e-6, -0.0, 0, 1e-6, 0.5, 1, 1.5, 2.5, 6, 100]], np.float32
)
ODD = np.array([[NAN, INF, -INF, 0, 1, -1]], np.float32)
TIES = np.array([[1, 3, 3, 0, 3, 1], [0, 0, 0, 0, 0, 0], [-1, -2, -1, -2, -2, -1]], np.float32)
GRID = np.arange(24, dtype=np.float32).reshape(2, 4, 3) - 9
NO_ROWS, NO_STEPS = GRID[:0], GRID[:, :0]
GRIDS = [[GRID], [GRID[:1, :1]], [NO_ROWS], [NO_STEPS]]
REPEATED = np.array([[1], [1], [0], [1]], np.int32)


def ints(*values):
    return np.array(values, np.int32)


def both(function, example):
    """`function` as TensorFlow and as onnxruntime compute it. Every size is free but a grid's last."""
    specs = [
        tf.TensorSpec(
            [None, None, 3] if np.ndim(x) == 3 else [None] * np.ndim(x), np.asarray(x).dtype, f"x{at}"
        )
        for at, x in enumerate(example)
    ]

    def flat(*tensors):
        return {f"y{at}": tf.identity(y) for at, y in enumerate(tf.nest.flatten(function(*tensors)))}

    concrete = tf.function(flat, autograph=False).get_concrete_function(*specs)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 4
    session = onnxruntime.InferenceSession(converted(concrete, "Mine").SerializeToString(), options)
    names = list(concrete.structured_outputs)

    def in_onnx(*arrays):
        given = {f"x{at}": np.asarray(x) for at, x in enumerate(arrays)}
        return session.run(names, {one.name: given[one.name] for one in session.get_inputs()})

    return lambda *arrays: [concrete(*map(tf.constant, arrays))[name].numpy() for name in names], in_onnx


def each(*functions):
    return lambda *operands: [function(*operands) for function in functions]


def along(axes, *reductions):
    return lambda x: [reduce(x, axis) for reduce in reductions for axis in axes]


def scanned(x):
    return tf.scan(lambda before, step: before // 2 - step, x, x[0] * 0)


def cumulative(function):
    return lambda x: [
        function(x, 1, *both) for both in ((0, 0), (0, 1), (1, 0), (1, 1)) for both in [map(bool, both)]
    ]


SIGNED = [[WHOLE, DIVISORS], [WHOLE[:, :0], DIVISORS]]
FLOAT_PAIRS = [[FLOATS, np.float32([[3], [-3], [0.5], [365.25], [0.1]])]]
M = tf.math
# The function, and some lists of its operands
CASES = {
    "floor division": (each(M.floordiv, M.floormod, ops.floor_divide, ops.mod), SIGNED),
    "floor division of int64": (each(M.floordiv, M.floormod), [[LONG, DIVISORS.astype(np.int64)]]),
    "floor division by a constant": (lambda x: [x // 384, x % 384, x // -2, -7 // (x % 5 + 1)], [[WHOLE]]),
    "floor division in a loop": (scanned, [[WHOLE[0, :7]]]),
    "floor division of floats": (M.floordiv, FLOAT_PAIRS),
    "remainder of floats": (M.floormod, [*FLOAT_PAIRS, [np.float32([[1e9, -1e9]]), np.float32([[7], [24]])]]),
    "truncating division": (tf.truncatediv, SIGNED),
    "truncating division of floats": (tf.truncatediv, FLOAT_PAIRS),
    "division by zero": (each(M.divide, M.divide_no_nan, ops.divide_no_nan), [[ODD, ODD.T]]),
    "true division": (M.truediv, SIGNED),
    "powers": (M.pow, [[FLOATS, np.float32([[0], [2], [3], [-1], [0.5]])]]),
    "whole powers": (M.pow, [[ints(-3, 0, 3, 7), ints(3, 0, 19, 11)]]),
    "rounding": (each(M.round, M.rint, M.floor, M.ceil, M.sign, ops.round), [[FLOATS], [ODD]]),
    "rounding whole numbers": (each(M.round, M.sign, M.abs, M.negative), [[WHOLE]]),
    "casts": (lambda x: [tf.cast(x, to) for to in ("int32", "int64", "bool")], [[FLOATS]]),
    "casts in a row": (
        lambda x: [
            tf.cast(tf.cast(x, first), then)
            for first in ("int32", "int64", "bool", "float16")
            for then in ("float32", "int64", "bool")
        ],
        [[FLOATS]],
    ),
    "flattening": (lambda x: tf.reshape(x, [tf.shape(x[0])[0], -1]), [[GRID]]),
    "patterns that tf2onnx fuses": (
        lambda x: [
            *(tf.maximum(slope * x, x) for slope in (0.2, -3.0, 3.0)),
            x * tf.cast(x > -2, "float32"),
            2 * tf.matmul(x, x, False, True) + 3 * x[:, :1],
            tf.matmul(x, x, False, True) + tf.ones([2, 1, 1]),
            tf.eye(tf.shape(x)[0], tf.shape(x)[1]),
        ],
        [[GRID[0]], [GRID[0, :1]]],
    ),
    "normalising": (
        lambda x: [
            ops.layer_normalization(x, GRID[0, 0], GRID[0, 1]),
            ops.normalize(x),
            *tf.nn.moments(x, [1]),
        ],
        [[GRID], [0 * GRID]],
    ),
    "activations": (
        each(
            *(ops.relu, ops.relu6, ops.elu, ops.selu, ops.leaky_relu, ops.softplus, ops.softsign, ops.silu),
            *(ops.sigmoid, ops.log_sigmoid, ops.hard_sigmoid, ops.tanh, ops.gelu, tf.nn.gelu, ops.erf),
        ),
        [[FLOATS], [FLOATS[:0]]],
    ),
    "roots and logarithms": (each(M.sqrt, M.rsqrt, M.log, M.exp, M.reciprocal, M.square), [[FLOATS], [ODD]]),
    "angles": (each(M.sin, M.cos, M.atan, M.asinh), [[FLOATS]]),
    "the angle of a point": (M.atan2, [[FLOATS + 0, FLOATS.T + 0]]),
    "tests of floats": (each(M.is_nan, M.is_inf, M.is_finite), [[ODD]]),
    "comparisons": (
        each(M.less, M.less_equal, M.greater, M.greater_equal, M.equal, M.not_equal),
        [[ODD, ODD.T]],
    ),
    "the larger": (each(M.maximum, M.minimum), [[ODD, ODD.T], [FLOATS[:0], FLOATS]]),
    "the larger int64": (each(M.maximum, M.minimum), [[LONG, LONG.T]]),
    "clipping": (each(tf.clip_by_value, ops.clip), [[FLOATS, np.float32(a), np.float32(1)] for a in (-1, 2)]),
    "clipping by tensors": (
        lambda x, low: tf.raw_ops.ClipByValue(t=x, clip_value_min=low, clip_value_max=low + 1),
        [[FLOATS, -FLOATS]],
    ),
    "where": (lambda x, y: [tf.where(x > 0, x, y), tf.where(x > 0, x < y, x > y)], [[ODD, ODD.T]]),
    "where of TensorFlow 1": (
        lambda rows, x: [tf.compat.v1.where(rows, x, 1 / x), tf.compat.v1.where(x > 0, x, tf.zeros_like(x))],
        [[np.array([True, False] * 3), np.tile(ODD, (6, 1))]],
    ),
    "places": (lambda x: [tf.where(x > 0), tf.boolean_mask(x, x > 0)], [[TIES], [TIES[1:]], [TIES[:0]]]),
    "sums": (along((0, 1, -1, None, []), M.reduce_sum, M.reduce_prod), GRIDS),
    "means": (along((0, 1, -1, None), M.reduce_mean), GRIDS),
    "whole means and sums": (
        along((1,), M.reduce_mean, M.reduce_sum),
        [[ints([-7, 2], [7, -2], [2**24, 1])]],
    ),
    "extremes": (along((0, 1, -1, None), M.reduce_max, M.reduce_min), GRIDS),
    "whole extremes": (along((0, 1, None), M.reduce_max, M.reduce_min), [[WHOLE], [WHOLE[:, :0]]]),
    "int64 extremes": (along((1,), M.reduce_max, M.reduce_min, M.reduce_sum), [[LONG], [LONG[:, 2:]]]),
    "any and all": (lambda x: along((0, 1, -1, None), M.reduce_any, M.reduce_all)(x > 0), GRIDS),
    "log-sum-exp": (along((1,), M.reduce_logsumexp, ops.logsumexp), [[FLOATS], [ODD[:, 2:3]], [FLOATS[:0]]]),
    "softmax": (along((0, 1, -1), ops.softmax, ops.log_softmax), [*GRIDS, [1e3 * GRID]]),
    "softmax of minus infinity": (each(tf.nn.softmax, tf.nn.log_softmax), [[ODD[:, 2:]]]),
    "running sums": (cumulative(M.cumsum), GRIDS),
    "running products": (cumulative(M.cumprod), GRIDS[:3]),
    "the first of a tie": (along((0, 1, -1), M.argmax, M.argmin, ops.argmax, ops.argmin), [[TIES], [FLOATS]]),
    "the first of no rows": (along((1, -1), M.argmax, ops.argmax), [[NO_ROWS]]),
    "the first true": (lambda x: M.argmax(tf.cast(x > 0, "int32"), 1, "int32"), [[TIES]]),
    "the top of a tie": (
        lambda x, k: tuple(M.top_k(x, k)),
        [[x, np.int32(k)] for x in (TIES, np.tile(TIES, 50), TIES[:0]) for k in (0, 1, 2, 4, 6)],
    ),
    "the top whole numbers": (lambda x: tuple(M.top_k(x, 3)), [[ints(2**24, 2**24 + 1, 5, 2**31 - 1)]]),
    "sorting": (each(tf.sort, tf.argsort, ops.sort, ops.argsort), [[TIES]]),
    "sorting whole numbers": (each(tf.sort, tf.argsort), [[ints(2**24 + 1, 2**24, -5, 2**24 + 3)]]),
    "one-hot": (
        lambda x: [
            tf.one_hot(x, 3),
            tf.one_hot(x, 3, 5.0, -1.0, 0),
            ops.one_hot(x, 3),
            tf.one_hot(x, 3, axis=1),
        ],
        [[WHOLE], [WHOLE[:0]]],
    ),
    "one-hot of other types": (
        lambda x: [tf.one_hot(x, 3, dtype="int32"), tf.one_hot(x, 3, True, False), tf.one_hot(x[0], 3, 1, 7)],
        [[WHOLE[0]]],
    ),
    "gathering": (
        lambda x, at: [tf.gather(x, at, axis=1), tf.gather(x, at, axis=-1), tf.gather_nd(x[0], at[:, None])],
        [[GRID, ints(2, 0, 2)], [GRID, ints()]],
    ),
    "gathering by row": (
        lambda x, at: [tf.gather(x, at, batch_dims=1), tf.gather(x, at, axis=-1, batch_dims=1)],
        [[GRID, ints([2, 0], [1, 1])], [GRID, ints([], [])], [NO_ROWS, ints([0])[:0]]],
    ),
    "taking from the end": (
        lambda x, at: [ops.take(x, at, axis=1), ops.take_along_axis(x[..., 0], at, axis=1)],
        [[GRID, ints([-1, 0], [-4, 3])]],
    ),
    "scattering twice to a place": (
        lambda at, x: [tf.scatter_nd(at, x, [3]), ops.scatter(at, x, (3,))],
        [[REPEATED, np.float32([1, 2, 4, 8])], [REPEATED[:0], np.float32([])]],
    ),
    "updating a place twice": (
        each(
            *(tf.tensor_scatter_nd_update, tf.tensor_scatter_nd_add, tf.tensor_scatter_nd_sub),
            *(tf.tensor_scatter_nd_max, tf.tensor_scatter_nd_min),
        ),
        [[TIES[:, 0], REPEATED, np.float32([1, -8, 4, 2])], [TIES[:, 0], REPEATED[:0], np.float32([])]],
    ),
    "updating rows many times": (
        each(tf.tensor_scatter_nd_add, tf.tensor_scatter_nd_max),
        [[TIES, np.tile(REPEATED, (5000, 1)), np.tile(TIES[:1], (20_000, 1))]],
    ),
    "sums of segments": (
        lambda x, at: [M.unsorted_segment_sum(x, at, 4), ops.segment_sum(x, at, 4)],
        [[TIES, ints(2, 0, 2)], [TIES, ints(2, -1, 2)], [TIES[:0], ints()]],
    ),
    "extremes of segments": (
        lambda x, at: [
            f(x, at, 4) for f in (M.unsorted_segment_max, M.unsorted_segment_min, M.unsorted_segment_prod)
        ],
        [[TIES, ints(2, 0, 2)], [TIES, ints(2, -1, 2)]],
    ),
    "sorted segments": (
        each(M.segment_sum, M.segment_mean, M.segment_max, M.segment_min, M.segment_prod),
        [[TIES, ints(0, 0, 1)], [TIES, ints(0, 2, 2)]],
    ),
    "counting": (
        lambda x: M.bincount(x, minlength=2, maxlength=4),
        [[ints(0, 3, 3, 9)], [ints(0)], [ints()]],
    ),
    "distinct values": (lambda x: tuple(tf.unique_with_counts(x)), [[ints(3, -1, 3, 0)], [ints()]]),
    "slices": (
        lambda x, a, b: [x[:, a:b], x[:, a:], x[:, :b], x[:, a:b:2], x[..., a:b, :], x[:, None, a:b]],
        [
            [x, np.int32(a), np.int32(b)]
            for x in (GRID, NO_STEPS)
            for a in (-9, -1, 0, 2, 9)
            for b in (-9, -1, 0, 3)
        ],
    ),
    "slices backwards": (
        lambda x, a, b: [x[:, a:b:-1], x[:, a::-1], x[:, :b:-1], x[:, ::-1], x[:, ::-2]],
        [
            [x, np.int32(a), np.int32(b)]
            for x in (GRID, NO_STEPS)
            for a in (-9, -1, 0, 2, 9)
            for b in (-9, -1, 0, 3)
        ],
    ),
    "fixed slices": (
        lambda x: [x[:, -2:], x[:, :-1], x[:, 3:1], x[:, 2::-1], x[:, :1:-1], x[..., -1]],
        GRIDS,
    ),
    "one step": (
        lambda x, at: [x[:, at], x[:, -1], x[at % 2]],
        [[GRID, np.int32(at)] for at in (-4, -1, 0, 3)],
    ),
    "slices by size": (
        lambda x, n: [tf.slice(x, [0, 1, 0], [-1, n, -1]), ops.slice(x, (0, 1, 0), (1, n, 2))],
        [[GRID, np.int32(n)] for n in (0, 2, -1)],
    ),
    "reshaping to no size": (
        lambda x: [
            tf.reshape(x, [tf.shape(x)[1], tf.shape(x)[0], 3]),
            tf.reshape(x, [-1, 3]),
            tf.reshape(x, [-1]),
        ],
        GRIDS,
    ),
    "reshaping twice": (
        lambda x: tf.reshape(tf.reshape(x, [-1, 3]) + 1, [tf.shape(x)[0], tf.shape(x)[1], 3, 1]),
        GRIDS,
    ),
    "joining and parting": (
        lambda x: [
            tf.concat([x, x[:, :0], x], 1),
            tf.stack([x, x], -1),
            *tf.unstack(x, axis=-1),
            *tf.split(x, [1, -1], -1),
        ],
        GRIDS,
    ),
    "repeating": (
        lambda x, n: [tf.tile(x, [1, n, 1]), tf.broadcast_to(x[:, :1], [2, n, 3]), tf.fill([n, 2], 7)],
        [[GRID, np.int32(n)] for n in (0, 1, 3)],
    ),
    "repeating each": (lambda x, n: tf.repeat(x, n, 0), [[GRID, ints(2, 1)], [GRID, ints(0, 3)]]),
    "padding": (lambda x: [tf.pad(x, [[0, 0], [2, 1], [0, 0]], constant_values=c) for c in (0, -1)], GRIDS),
    "padding whole numbers": (lambda x: tf.pad(x, [[0, 0], [1, 0]], constant_values=2**24 + 1), [[WHOLE]]),
    "mirroring": (
        lambda x: [tf.pad(x, [[0, 0], [2, 1], [0, 0]], m) for m in ("REFLECT", "SYMMETRIC")],
        [[GRID]],
    ),
    "ranges": (tf.range, [list(map(np.int32, three)) for three in ((0, 0, 1), (5, -2, -3), (-3, 4, 2))]),
    "rolling": (lambda x, n: tf.roll(x, n, 1), [[GRID, np.int32(n)] for n in (-5, 0, 1, 9)]),
    "reversing": (lambda x: [tf.reverse(x, [1]), tf.reverse(x, [0, -1])], GRIDS),
    "reversing rows": (lambda x, n: tf.reverse_sequence(x, n, 1), [[GRID, ints(0, 4)], [GRID, ints(1, 3)]]),
    "triangles": (
        lambda x: [
            ops.tril(x),
            ops.triu(x, 1),
            ops.tril(x, -1),
            tf.linalg.band_part(x, 1, 0),
            tf.linalg.band_part(x, -1, 0),
        ],
        [[TIES], [TIES.T], [np.tile(ODD, (3, 1))]],
    ),
    "products": (
        lambda x: [
            tf.matmul(x, x, True),
            tf.matmul(x, x, False, True),
            tf.einsum("btf,btg->bfg", x, x),
            x @ GRID[0].T,
        ],
        GRIDS,
    ),
    "convolutions": (
        lambda x: [
            ops.conv(x, GRID.transpose(1, 2, 0)[:size], stride, "same")
            for size in (2, 3)
            for stride in (1, 2, 3)
        ],
        [[GRID], [GRID[:, :1]], [GRID[:, :3]]],
    ),
    "pooling": (
        lambda x: [pool(x, n, 2, "same") for pool in (ops.max_pool, ops.average_pool) for n in (2, 3)],
        [[GRID], [GRID[:, :1]], [GRID[:, :3]]],
    ),
    "bits": (
        each(tf.bitwise.bitwise_and, tf.bitwise.bitwise_or, tf.bitwise.bitwise_xor),
        [[WHOLE, DIVISORS]],
    ),
    "shifts": (each(tf.bitwise.left_shift, tf.bitwise.right_shift), [[WHOLE, ints([0], [1], [31])]]),
    "a loop of no turns": (
        lambda x: tf.map_fn(lambda row: 2 * row, x[..., 0] @ tf.ones([tf.shape(x)[1], 2])),
        [[GRID], [NO_ROWS]],
    ),
    "branches": (lambda n: tf.cond(n < 0, lambda: n // 2, lambda: n % 2), [[np.int32(-3)], [np.int32(3)]]),
}


@pytest.mark.parametrize("name", CASES)
def test_onnx_computes_what_tensorflow_does(name):
    function, operands = CASES[name]
    in_tensorflow, in_onnx = both(function, operands[0])
    for arrays in operands:
        for at, (found, wanted) in enumerate(zip(in_onnx(*arrays), in_tensorflow(*arrays), strict=True)):
            where = f"result {at} of {[np.shape(x) or x for x in arrays]}"
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(found, wanted, 1e-5, 1e-6, err_msg=where, strict=True)
            else:
                np.testing.assert_array_equal(found, wanted, where, strict=True)


def test_floor_division_is_numpys():
    found = both(each(M.floordiv, M.floormod), SIGNED[0])[1](WHOLE, DIVISORS)
    np.testing.assert_array_equal(found, np.divmod(WHOLE, DIVISORS))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, at: tf.gather(x, at),
        lambda x, at: tf.gather(x, at, batch_dims=1),
        lambda x, at: tf.gather_nd(x, at[:, None]),
        lambda x, at: tf.tensor_scatter_nd_update(x, at[:, None], x),
        lambda x, at: tf.tensor_scatter_nd_add(x, at[:, None], x),
        lambda x, at: tf.scatter_nd(at[:, None], x, tf.shape(x)),
    ],
)
def test_an_index_that_tensorflow_refuses_gives_no_answer(function):
    x = TIES[:2, :2]
    in_tensorflow, in_onnx = both(function, [x, ints(1, 0)])
    np.testing.assert_array_equal(in_onnx(x, ints(1, 0)), in_tensorflow(x, ints(1, 0)))
    for index in (-1, 2):
        with pytest.raises(tf.errors.InvalidArgumentError):
            in_tensorflow(x, ints(0, index))
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            in_onnx(x, ints(0, index))


def test_an_operation_that_onnx_lacks_is_named():
    with pytest.raises(InputError, match="ONNX has nothing for LowerBound, which Mine uses"):
        both(tf.searchsorted, [FLOATS, FLOATS])


def test_a_lookup_table_elsewhere_in_the_process_brings_no_warning(caplog, monkeypatch):
    """The SavedModel of a task that reads text has such tables."""
    monkeypatch.setattr(tf.get_logger(), "handlers", [caplog.handler])
    tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1]), 0)
    both(tf.abs, [FLOATS])
    assert "table_initializer" not in caplog.text
