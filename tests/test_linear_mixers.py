"""`mingru`, `mamba2`, `deltanet` and `slstm` against their papers' recurrences, in NumPy and float64."""

from functools import partial

import keras
import numpy as np
import pytest
from keras import ops

from seqyard.backend import Compiled, build_by, for_few_calls, gradients_of
from seqyard.errors import InputError
from seqyard.models.mixers import deltanet, mamba2, mingru, slstm
from seqyard.models.mixers.chunks import recur


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


def silu(x):
    return x * sigmoid(x)


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def normed(x, gain):
    return x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + 1e-6) * gain


def split(x, parts):
    return x.reshape(*x.shape[:-1], parts, -1)


def joined(x):
    return x.reshape(*x.shape[:2], -1)


def outer(a, b):
    return a[..., :, None] * b[..., None, :]


# The recurrences. Inputs are [B, T, ...].


def mingru_loop(h, gate, candidate):
    outputs = []
    for t in range(gate.shape[1]):
        h = (1 - gate[:, t]) * h + gate[:, t] * candidate[:, t]
        outputs.append(h)
    return np.stack(outputs, 1), h


def mamba2_loop(s, q, k, v, log_decay):
    outputs = []
    for t in range(q.shape[1]):
        s = np.exp(log_decay[:, t, :, None]) * s + outer(k[:, t], v[:, t])
        outputs.append((q[:, t, ..., None] * s).sum(-2))
    return np.stack(outputs, 1), s


def deltanet_loop(s, q, k, v, beta, log_decay):
    outputs, steps = [], beta.shape[-1]
    k, v = split(k, steps), split(v, steps)
    factors = np.eye(q.shape[-1]) - outer(beta[..., None] * k, k)  # [B, T, H, steps, D, D]
    added = outer(beta[..., None] * k, v)
    for t in range(q.shape[1]):
        s = np.exp(log_decay[:, t, :, None]) * s
        for i in range(steps):
            s = factors[:, t, :, i] @ s + added[:, t, :, i]
        outputs.append((q[:, t, ..., None] * s).sum(-2))
    return np.stack(outputs, 1), s


# The layers, from their first state. `w` gives a weight's value.


def convolved(x, layer, w):
    if not layer.weights:
        return x
    kernel = w(layer.kernel)
    padded = np.pad(x, [(0, 0), (len(kernel) - 1, 0), (0, 0)])
    return sum(padded[:, i : i + x.shape[1]] * tap for i, tap in enumerate(kernel))


def size_and_decay(x, layer, w):
    size = np.logaddexp(0, x @ w(layer.project.kernel) + w(layer.bias))
    return size[..., None], (-np.exp(w(layer.log_rate)) * size)[..., None]


def mingru_layer(x, layer, w):
    x = convolved(x, layer.convolution, w)
    gate = sigmoid(x @ w(layer.gate.kernel) + w(layer.gate.bias))
    return mingru_loop(0, gate, x @ w(layer.candidate.kernel))[0] @ w(layer.out.kernel)


def mamba2_layer(x, layer, w):
    mixed = silu(convolved(x @ w(layer.project.kernel), layer.convolution, w))
    q, k, v = np.split(mixed, [layer.key_size, 2 * layer.key_size], -1)
    (size, log_decay), v = size_and_decay(x, layer.decay, w), split(v, layer.heads)
    y = mamba2_loop(0, q[:, :, None], k[:, :, None], size * v, log_decay)[0] + w(layer.skip)[:, None] * v
    return normed(joined(y) * silu(x @ w(layer.gate.kernel)), w(layer.norm.gain)) @ w(layer.out.kernel)


def deltanet_layer(x, layer, w, steps=1, most_beta=2):
    mixed = silu(convolved(x @ w(layer.project.kernel), layer.convolution, w))
    q, k, v = (split(part, 2) for part in np.split(mixed, np.array([1, 1 + steps]) * x.shape[-1], -1))
    beta = most_beta * split(sigmoid(x @ w(layer.beta.kernel) + w(layer.beta.bias)), 2)
    k, first = unit(split(k, steps)).reshape(k.shape), np.zeros((q.shape[-1],) * 2)
    y = deltanet_loop(first, unit(q), k, v, beta, size_and_decay(x, layer.decay, w)[1])[0]
    return joined(normed(y, w(layer.norm.gain))) * silu(x @ w(layer.gate.kernel)) @ w(layer.out.kernel)


def slstm_layer(x, layer, w):
    read, outputs = split(x @ w(layer.project.kernel) + w(layer.bias), layer.heads), []
    h = c = n = np.zeros((len(x), layer.heads, layer.size))
    for t in range(x.shape[1]):
        i, f, z, o = np.split(read[:, t] + np.einsum("bhd,hde->bhe", h, w(layer.recurrent)), 4, -1)
        c, n = sigmoid(f) * c + np.exp(i) * np.tanh(z), sigmoid(f) * n + np.exp(i)
        h = sigmoid(o) * c / n
        outputs.append(h)
    return joined(normed(np.stack(outputs, 1), w(layer.norm.gain))) @ w(layer.out.kernel)


LAYERS = {
    "mingru": (mingru.MinGRU, mingru_layer),
    "mamba2": (mamba2.Mamba2, mamba2_layer),
    "deltanet": (deltanet.DeltaNet, deltanet_layer),
    "deltaproduct": (
        partial(deltanet.DeltaNet, steps=3, negative_eigenvalues=False, convolution=0),
        partial(deltanet_layer, steps=3, most_beta=1),
    ),
    "slstm": (slstm.SLSTM, slstm_layer),
}


def built(name, units=8):
    layer = LAYERS[name][0](units)
    build_by(lambda: layer(ops.zeros((1, 1, units)), layer.initial_state(1)))
    return layer


def holder(*arrays):
    """A layer with `arrays` as its weights, so that either engine gives their gradients."""
    layer = keras.layers.Layer()
    for array in arrays:
        layer.add_weight(shape=array.shape, initializer="zeros").assign(array)
    return layer


def assert_near(found, wanted, share):
    """Within `share` of each row's largest value."""
    scale = np.abs(wanted).max(axis=tuple(range(1, wanted.ndim)), keepdims=True)
    np.testing.assert_allclose(found / scale, wanted / scale, atol=share, rtol=0, equal_nan=False)


def check_with_gradients(function, oracle, model, share):
    """`function()` reads `model`'s weights, and `oracle` takes their values. Both give arrays `[B, ...]`.

    Each weight's gradient is compared with a finite difference in a random direction.
    """
    rng, values = np.random.default_rng(1), [np.asarray(one.numpy(), float) for one in model.weights]
    wanted = oracle(values)
    pulls = [rng.normal(size=part.shape).astype("float32") for part in wanted]

    def objective():
        found = function()
        return sum(ops.sum(part * pull) for part, pull in zip(found, pulls, strict=True)), found

    def moved(at, change):
        parts = oracle([value + change if index == at else value for index, value in enumerate(values)])
        return sum(np.sum(part * pull) for part, pull in zip(parts, pulls, strict=True))

    gradients, found = for_few_calls(lambda: gradients_of(objective, model), model.variables)()
    for ours, theirs in zip(found, wanted, strict=True):
        assert_near(ours, theirs, share)
    for at, gradient in enumerate(gradients):
        direction = rng.normal(size=gradient.shape)
        slope = (moved(at, 1e-7 * direction) - moved(at, -1e-7 * direction)) / 2e-7
        assert abs(np.sum(gradient * direction) - slope) < 10 * share * np.linalg.norm(gradient)


def hard_inputs(name, length):
    """A state and inputs. Row 0 is ordinary. Row 1 never decays, and reflects in one key throughout. Row 2
    has keys that nearly repeat, and row 3 decays that jump between nearly 0 and nearly 1."""
    rng, steps = np.random.default_rng(0), 2 if name == "deltaproduct" else 1
    rows = (4, length, 2)
    q, v = rng.normal(size=(*rows, 4)), rng.normal(size=(*rows, 4 * steps))
    k, beta = rng.normal(size=(*rows, steps, 4)), rng.uniform(0, 2, (*rows, steps))
    k[1], k[2], beta[1:3] = k[1, 0, 0, 0], k[2, 0, 0, 0] + 0.01 * k[2], 2
    k, log_decay = unit(k).reshape(v.shape), -rng.uniform(0, 0.3, (*rows, 1))
    log_decay[1], log_decay[2], log_decay[3] = 0, -1e-6, rng.choice([-1e5, -1e-3, -0.1, -0.1], (length, 2, 1))
    state = rng.normal(size=(4, 2, 4, 4))
    if name == "mingru":
        return state[:, 0, 0, :2], -np.expm1(log_decay[..., 0]), v[..., 0]
    return (
        (state, q[:, :, :1], k[:, :, :1], v, log_decay)
        if name == "mamba2"
        else (state, q, k, v, beta, log_decay)
    )


@pytest.mark.parametrize(
    ("name", "module", "loop"),
    [
        ("mingru", mingru, mingru_loop),
        ("mamba2", mamba2, mamba2_loop),
        ("deltanet", deltanet, deltanet_loop),
        ("deltaproduct", deltanet, deltanet_loop),
    ],
    ids=["mingru", "mamba2", "deltanet", "deltaproduct"],
)
def test_chunks_and_a_step_follow_the_recurrence_on_hard_inputs(name, module, loop):
    model = holder(*hard_inputs(name, 96))

    def function():
        state, *inputs = map(ops.convert_to_tensor, model.weights)
        run = partial(recur, module.step, module.chunked)
        most, state = run(state, [x[:, :-1] for x in inputs])  # The last of its chunks is not full.
        last, state = run(state, [x[:, -1:] for x in inputs])
        return ops.concatenate([most, last], axis=1), state

    check_with_gradients(function, lambda values: loop(*values), model, 1e-4)


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_follows_its_equations_with_a_carried_state(name):
    layer, rng = built(name), np.random.default_rng(0)
    layer.set_weights([value + rng.normal(0, 0.3, value.shape) for value in layer.get_weights()])
    x = rng.normal(size=(2, 14, 8)).astype("float32")

    def function():
        first, state = layer(ops.convert_to_tensor(x[:, :1]), layer.initial_state(2))
        return [ops.concatenate([first, layer(ops.convert_to_tensor(x[:, 1:]), state)[0]], axis=1)]

    def oracle(values):
        by_weight = dict(zip(map(id, layer.weights), values, strict=True))
        return [LAYERS[name][1](x.astype(float), layer, lambda weight: by_weight[id(weight)])]

    check_with_gradients(function, oracle, layer, 1e-4)


@pytest.mark.parametrize("name", ["mingru", "mamba2", "deltanet", "slstm"])
def test_a_layer_stays_finite_for_100000_steps_under_mixed_precision(name):
    """Inputs this large hold every gate at one of its ends. Rows 0 and 1 repeat theirs, with either sign."""
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        layer = built(name, units=4)
    finally:
        keras.config.set_dtype_policy("float32")
    x = np.random.default_rng(0).normal(0, 100, (3, 100_000, 4)).astype("float32")
    x[0], x[1] = x[2, 0], -x[2, 0]
    run = Compiled(layer, jit=name == "slstm", any_length=True, autograph=False, variables=layer.variables)
    outputs, state = run(x, layer.initial_state(3))
    assert outputs[:, -100:].any()
    for part in keras.tree.flatten((outputs, state)):
        assert part.dtype == "float32"
        assert np.isfinite(part).all()


def test_heads_follow_any_width_or_must_divide_it():
    layers = [deltanet.DeltaNet(units) for units in (1, 12, 128, 196, 256)]
    assert [(layer.heads, layer.size) for layer in layers] == [(1, 1), (2, 6), (2, 64), (3, 65), (4, 64)]
    with pytest.raises(InputError, match="width of 24; found 5"):
        mamba2.Mamba2(12, heads=5)
