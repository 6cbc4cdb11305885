"""bfloat16 products against NumPy, and when a run chooses them. Any processor emulates their rounding."""

import shutil

import keras
import numpy as np
import pytest
from keras import ops
from ml_dtypes import bfloat16

import seqyard
from seqyard import backend
from seqyard.backend import ON_TENSORFLOW, Compiled, affine, bfloat16_products, gradients_of, matmul
from seqyard.data.shapes import Shapes
from seqyard.models.building import build_model
from seqyard.runs.settings import as_exact_as, resolve_settings
from seqyard.runs.stored import StoredRun
from seqyard.training import precision
from support import CURVES, ROOT

OPTIMISED_GRAPHS = True  # Grappler must not take a rounding away.
on_tensorflow = pytest.mark.skipif(not ON_TENSORFLOW, reason="it is TensorFlow's own code")


def product(a, b):
    """Both sides and the result are rounded, and the sum is not."""
    a, b = (side.astype(bfloat16).astype(float) for side in (a, b))
    return (a @ b).astype(bfloat16).astype(float)


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype("float32") for shape in shapes]


def with_gradients(function, arrays, upstream):
    """The result of `function(*arrays)` with bfloat16 products, and the gradient for each array."""
    holder = keras.layers.Layer()
    weights = [holder.add_weight(array.shape, keras.initializers.Constant(array)) for array in arrays]

    def objective():
        result = function(*map(ops.convert_to_tensor, weights))
        return ops.sum(result * upstream), result

    def run():
        with bfloat16_products(True):
            gradients, result = gradients_of(objective, holder)
        return result, *gradients

    return Compiled(run, autograph=False, variables=weights)()


def assert_rounded_alike(found, oracle):
    """Sums in another order may now and then round the other way. XLA may leave a result unrounded."""
    share = 0.2 if ON_TENSORFLOW else 0.7
    for one, wanted, exact in zip(found, oracle(product), oracle(np.matmul), strict=True):
        assert one.dtype == np.float32
        assert np.linalg.norm(one - wanted) <= share * np.linalg.norm(exact - wanted) + 1e-4


@pytest.mark.parametrize("transposed", [False, True])
def test_a_dense_layers_product(transposed):
    x, kernel, bias, upstream = normal((2, 3, 64), (64, 80), 80, (2, 3, 80))

    def oracle(times):
        d_kernel = times(x.reshape(6, 64).T, upstream.reshape(6, 80))
        d_x = times(upstream, kernel.T)
        return times(x, kernel) + bias, d_x, d_kernel.T if transposed else d_kernel, upstream.sum((0, 1))

    arrays = x, kernel.T if transposed else kernel, bias
    assert_rounded_alike(with_gradients(lambda *given: affine(*given, transposed), arrays, upstream), oracle)


def test_attentions_product():
    queries, keys, upstream = normal((2, 2, 5, 64), (2, 2, 70, 64), (2, 2, 5, 70))

    def oracle(times):
        return times(queries, keys.mT), times(upstream, keys), times(upstream.mT, queries)

    assert_rounded_alike(with_gradients(lambda *two: matmul(*two, True), (queries, keys), upstream), oracle)


@on_tensorflow
def test_the_kernels_for_a_unit_agree_with_their_emulation(monkeypatch):
    """Where they run without one, they round toward zero, and so differ by up to one place."""
    from seqyard.backend.tf import products

    def results(x, kernel):
        with bfloat16_products(True):
            back = products.repeated_product(kernel, transposed=True)
            return (
                affine(x, kernel),
                products.repeated_product(kernel)(x),
                back(x),
                products.summed_outer(x, x),
            )

    monkeypatch.setattr(products, "_WORTH_PANELS", 1)
    monkeypatch.setattr(products, "has_bfloat16_unit", lambda: True)
    x, kernel = normal((64, 96), (96, 96))
    wanted = product(x, kernel), product(x, kernel), product(x, kernel.T), product(x.T, x)
    for one, expected in zip(Compiled(results, autograph=False)(x, kernel), wanted, strict=True):
        np.testing.assert_allclose(one, expected, rtol=2**-7, atol=1e-5)


def test_a_narrow_product_and_one_outside_the_scope_stay_exact():
    x, wide = map(ops.convert_to_tensor, normal((3, 64), (64, 64)))
    with bfloat16_products(True):
        narrow = affine(x, wide[:, :63])
    for found in (narrow, affine(x, wide)[:, :63]):
        np.testing.assert_allclose(found, np.matmul(x, wide)[:, :63], atol=1e-4)


def lstm_oracle(times, x, kernel, recurrent, bias, upstream):
    """The outputs, and the gradients of the inputs and the weights, by backpropagation through time."""
    h = c = np.zeros((len(x), len(recurrent)))
    steps, d_gates = [], []
    for read in (times(x, kernel) + bias).swapaxes(0, 1):
        i, f, g, o = np.split(read + times(h, recurrent), 4, axis=1)
        (i, f, o), g = 1 / (1 + np.exp(-np.array([i, f, o]))), np.tanh(g)
        after = f * c + i * g
        steps.append((h, c, i, f, g, o, np.tanh(after)))
        h, c = o * np.tanh(after), after
    dh = dc = 0
    for (_, before, i, f, g, o, squashed), own in zip(
        steps[::-1], upstream.swapaxes(0, 1)[::-1], strict=True
    ):
        dh = dh + own
        dc = dc + dh * o * (1 - squashed**2)
        gates = (
            dc * g * i * (1 - i),
            dc * before * f * (1 - f),
            dc * i * (1 - g**2),
            dh * squashed * o * (1 - o),
        )
        d_gates.insert(0, np.hstack(gates))
        dh, dc = times(d_gates[0], recurrent.T), dc * f
    outputs = np.stack([o * squashed for *_, o, squashed in steps], axis=1)
    rows, earlier, flat = (
        np.vstack(x.swapaxes(0, 1)),
        np.vstack([step[0] for step in steps]),
        np.vstack(d_gates),
    )
    d_x = times(np.stack(d_gates, axis=1), kernel.T)
    return outputs, d_x, times(rows.T, flat), times(earlier.T, flat), flat.sum(axis=0)


@on_tensorflow
@pytest.mark.parametrize(("in_panels", "masked"), [(False, False), (True, False), (True, True)])
def test_the_fast_loop(in_panels, masked, monkeypatch):
    from seqyard.backend.tf import products
    from seqyard.backend.tf.recurrent import run_layer

    monkeypatch.setattr(products, "_WORTH_PANELS", 1 if in_panels else np.inf)
    x, kernel, recurrent, bias, upstream = normal((3, 4, 64), (64, 384), (96, 384), 384, (3, 4, 96))
    arrays = x, kernel / 8, recurrent / 8, bias
    mask = np.arange(4) < np.array([[2], [4], [1]]) if masked else None
    shown = mask[..., None].astype("float32") if masked else 1.0

    def layer(x, *weights):
        return run_layer("lstm", x, [ops.zeros((3, 96))] * 2, weights, mask)[0] * shown

    def oracle(times):
        outputs, *gradients = lstm_oracle(times, *arrays, upstream * shown)
        return outputs * shown, *gradients

    assert_rounded_alike(with_gradients(layer, arrays, upstream), oracle)


@on_tensorflow
@pytest.mark.parametrize(
    ("flags", "limit", "has_onednn", "gain", "wanted"),
    [
        ("avx512f avx512_bf16 amx_bf16", "", True, 0, True),
        ("avx512f avx512_bf16 amx_bf16", "", False, 4, False),
        ("avx512f avx512_bf16 amx_bf16", "AVX512_CORE", True, 0.5, False),
        ("avx512f avx512_bf16 amx_bf16", "ALL", True, 4, True),
        ("avx512f avx512_bf16", "", True, 1.9, True),
        ("avx512f avx512_bf16", "", True, 1.1, False),
        ("avx512f", "", True, 4, False),
    ],
)
def test_which_processors_gain(flags, limit, has_onednn, gain, wanted, monkeypatch):
    from seqyard.backend.tf import processor

    monkeypatch.setattr(processor, "_flags", lambda: frozenset(flags.split()))
    monkeypatch.setattr(processor, "uses_onednn", lambda: has_onednn)
    monkeypatch.setattr(processor, "_gain", lambda: gain)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", limit)
    assert processor.cpu_gains_from_bfloat16.__wrapped__() is wanted


@pytest.mark.parametrize(
    ("cards", "wanted"), [([(8, 0), (9, 0)], True), ([(8, 6), (7, 5)], False), ([None], False)]
)
def test_which_cards_gain(cards, wanted, monkeypatch):
    monkeypatch.setattr(backend, "has_gpu", lambda: True)
    monkeypatch.setattr(backend, "gpu_capabilities", lambda: cards)
    assert backend.gains_from_bfloat16() is wanted


@pytest.mark.parametrize(
    ("shapes", "section", "wanted"),
    [
        (Shapes(None, 10_000, 1, 10_000), {"units": 200, "embedding": 200}, True),  # As PTB small
        (Shapes(None, 10_000, 1, 5), {"units": 128, "embedding": 128}, False),  # Its table is only looked up.
        (Shapes(1, None, 1, 15), {"units": 512}, False),  # As sort
    ],
)
def test_which_models_suit(shapes, section, wanted):
    assert precision.suits_bfloat16(build_model({"name": "rnn", **section}, shapes)) is wanted


@pytest.mark.eager
def test_a_run_stores_its_choice_and_keeps_it_on_another_machine(monkeypatch):
    monkeypatch.setattr(precision, "_LEAST_WEIGHTS", 1)
    overrides = {**CURVES, "params.max_length": 3, "training.batch_size": 4, "training.eval_examples": 4}
    overrides |= {"model.units": 128, "optimizer.schedule": "constant", "optimizer.warmup_fraction": 0}

    def train(path, steps, has_unit):
        monkeypatch.setattr(precision, "gains_from_bfloat16", lambda: has_unit)
        asked = {**overrides, "training.precision": "auto"}
        return seqyard.train("parity", run=path, steps=steps, overrides=asked, resume=True, quiet=True)

    def latest(run):
        return np.concatenate(
            [*map(np.ravel, seqyard.load(run.path, checkpoint="latest").model.get_weights())]
        )

    whole, exact = train("whole", 2, True), train("exact", 2, False)
    train("parts", 1, True)
    with pytest.warns(UserWarning, match="has to emulate"):
        parts = train("parts", 2, False)
    stored = [StoredRun(run.path).settings.training.precision for run in (whole, parts, exact)]
    assert stored == ["bfloat16_products", "bfloat16_products", "float32"]
    assert np.array_equal(latest(parts), latest(whole)) and not np.array_equal(latest(exact), latest(whole))
    # Validation was in float32, as a loaded run is.
    assert seqyard.load("whole").evaluate()["loss"] == whole.metrics["loss"]


def test_what_is_stored_without_a_precision_stays_float32(tmp_path):
    old = StoredRun(shutil.copytree(ROOT / "tests/runs/format-2/act", tmp_path / "old"))
    config = old.folder.path / "config.yaml"
    assert "precision" not in config.read_text()
    task = {"task": old.settings.task}
    cases = [(None, None), (None, old), (config, None), (as_exact_as(old, None), None)]
    found = [resolve_settings(config, (), task, resumed)[1].training.precision for config, resumed in cases]
    assert found == ["auto", "float32", "float32", "float32"]


@pytest.mark.eager
@pytest.mark.filterwarnings("ignore:this run multiplies in bfloat16")
def test_a_stored_run_with_bfloat16_products_resumes():
    shutil.copytree(ROOT / "tests/run_in_bfloat16", "run")
    run = seqyard.train(run="run", resume=True, steps=3, quiet=True)
    assert (run.metrics["step"], run.settings.training.precision) == (3, "bfloat16_products")
