from functools import cache

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from seqyard import (
    CheckFailed,
    InputError,
    MaskedSequenceLoss,
    loss_and_checks,
    masked_sequence_loss,
    raise_if_failed,
)
from support import log_softmax


def make(seed, shape, classes):
    rng = np.random.default_rng(seed)
    mask = (rng.choice([0, 0, 0.5, 1, 2], shape)).astype("float32")
    mask.flat[0] = 1
    return rng.normal(0, 3, (*shape, classes)).astype("float32"), rng.integers(0, classes, shape), mask


shapes = st.lists(st.integers(1, 4), min_size=2, max_size=3).map(tuple)
cases = st.builds(make, st.integers(0, 10**6), shapes, st.integers(2, 6))


def entropies(logits, labels, smoothing=0.0):
    classes = logits.shape[-1]
    return -((np.eye(classes)[labels] * (1 - smoothing) + smoothing / classes) * log_softmax(logits)).sum(-1)


def oracle(logits, labels, mask, smoothing=0.0):
    return (mask * entropies(logits, labels, smoothing)).sum() / mask.sum()


def with_gradient(logits, labels, mask):
    logits = tf.constant(logits)
    with tf.GradientTape() as tape:
        tape.watch(logits)
        loss = masked_sequence_loss(logits, labels, mask)
    return loss.numpy(), tape.gradient(loss, logits).numpy()


@given(cases, st.sampled_from([0.0, 0.1]))
def test_every_form_of_labels_and_logits_matches_numpy(case, smoothing):
    logits, labels, mask = case
    one_hot = np.eye(logits.shape[-1])[labels]
    flat = (*mask.shape[:2], -1)
    for given_logits in (logits, logits.reshape(flat)):
        for given_labels in (labels, labels.astype("float32"), one_hot, one_hot.reshape(flat)):
            loss = masked_sequence_loss(given_logits, given_labels, mask, label_smoothing=smoothing)
            assert float(loss) == pytest.approx(oracle(logits, labels, mask, smoothing), rel=1e-4, abs=1e-6)


@given(cases, st.sampled_from([np.nan, np.inf, -1e30]))
def test_masked_places_change_neither_loss_nor_gradient(case, junk):
    logits, labels, mask = case
    one_hot = np.eye(logits.shape[-1])[labels]
    gradient = (np.exp(log_softmax(logits)) - one_hot) * mask[..., None] / mask.sum()
    off = mask[..., None] == 0
    for spoilt in (
        np.where(mask == 0, -1, labels),
        np.where(mask == 0, junk, labels),
        np.where(off, junk, one_hot),
    ):
        loss, found = with_gradient(np.where(off, np.float32(junk), logits), spoilt, mask)
        assert loss == pytest.approx(oracle(logits, labels, mask), rel=1e-4, abs=1e-6)
        np.testing.assert_allclose(found, gradient, atol=1e-5)


@given(cases)
def test_reductions(case):
    logits, labels, mask = case
    weighted = mask * entropies(logits, labels)
    np.testing.assert_allclose(masked_sequence_loss(*case, reduction="none"), weighted, atol=1e-4)
    for reduction, axis in (("per_example", 0), ("per_step", 1)):
        parts = zip(np.moveaxis(weighted, axis, 0), np.moveaxis(mask, axis, 0), strict=True)
        wanted = [part.sum() / weight.sum() if weight.any() else 0 for part, weight in parts]
        np.testing.assert_allclose(masked_sequence_loss(*case, reduction=reduction), wanted, atol=1e-4)


def test_a_step_mask_covers_all_its_outputs():
    logits, labels, mask = make(0, (2, 3, 4), 5)
    wanted = oracle(logits, labels, np.repeat(mask[..., :1], 4, axis=2))
    assert float(masked_sequence_loss(logits, labels, mask[..., 0])) == pytest.approx(wanted, rel=1e-5)


@cache
def dynamic(function, jit=False):
    signature = [tf.TensorSpec([None] * 3), tf.TensorSpec([None] * 2, tf.int64), tf.TensorSpec([None] * 2)]
    return tf.function(lambda a, b, c: function(a, b, c), input_signature=signature, jit_compile=jit)


@pytest.mark.parametrize(
    "loss", [masked_sequence_loss, dynamic(masked_sequence_loss), dynamic(masked_sequence_loss, jit=True)]
)
def test_each_missing_step_costs_log_classes(loss):
    logits, labels, _ = make(1, (2, 5), 7)
    wanted = (entropies(logits, labels)[:, :3].sum() + 4 * np.log(7)) / 10
    assert float(loss(logits[:, :3], labels, np.ones((2, 5), "float32"))) == pytest.approx(wanted, rel=1e-5)


def test_half_precision_logits_are_summed_in_float32():
    logits = np.array([[[60000, -60000]] * 3], "float16")
    loss = masked_sequence_loss(logits, [[1, 1, 1]], [[1, 1, 1]])
    assert (loss.dtype, float(loss)) == (tf.float32, 120000)


@pytest.mark.parametrize("smoothing", [0.0, 0.2])
def test_a_class_that_is_ruled_out_costs_nothing(smoothing):
    logits = np.array([[[0, 0, -np.inf]]], "float32")
    for labels in ([[0]], [[[1.0, 0, 0]]]):
        loss = masked_sequence_loss(logits, labels, [[1]], label_smoothing=smoothing)
        assert float(loss) == pytest.approx(np.log(2))


LOGITS, LABELS, MASK = np.zeros((1, 2, 3), "float32"), np.array([[0, 1]]), np.ones((1, 2), "float32")
FAULTS = [
    ("logits_time", LOGITS[:, :0], LABELS, MASK),
    ("mask_non_negative", LOGITS, LABELS, np.float32([[2, -1]])),
    ("mask_non_negative", LOGITS, LABELS, np.float32([[1, np.nan]])),
    ("mask_sum", LOGITS, LABELS, 0 * MASK),
    ("labels_in_range", LOGITS, np.array([[0, 3]]), MASK),
    ("labels_in_range", LOGITS, np.array([[0, -1]]), MASK),
    ("loss_finite", LOGITS + np.nan, LABELS, MASK),
    ("loss_finite", np.float32([[[-np.inf, 0, 0], [0, 0, 0]]]), LABELS, MASK),
]


@pytest.mark.parametrize(("check", "logits", "labels", "mask"), FAULTS)
def test_each_assertion_fires_eagerly_in_a_graph_and_under_xla(check, logits, labels, mask):
    with pytest.raises(CheckFailed, match=check):
        masked_sequence_loss(logits, labels, mask)
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"assertion {check} failed"):
        dynamic(masked_sequence_loss)(logits, labels, mask)
    assert np.isnan(dynamic(masked_sequence_loss, jit=True)(logits, labels, mask))
    with pytest.raises(CheckFailed, match=check):
        raise_if_failed(dynamic(loss_and_checks, jit=True)(logits, labels, mask)[1])


@pytest.mark.parametrize("labels", [[[[0.0, 0, 0], [1, 0, 0]]], [[[1.0, 1, 0], [1, 0, 0]]], [[0.5, 1]]])
def test_labels_that_name_no_single_class_are_out_of_range(labels):
    with pytest.raises(CheckFailed, match="labels_in_range"):
        masked_sequence_loss(LOGITS, labels, MASK)


def test_a_negative_loss_fails_its_check():
    loss, checks = loss_and_checks(LOGITS, LABELS, [[1, -3]], reduction="none")
    assert float(tf.reduce_sum(loss)) == pytest.approx(-2 * np.log(3))
    assert not checks["loss_non_negative"]


def test_checks_can_be_turned_off():
    assert float(masked_sequence_loss(LOGITS, LABELS, 0 * MASK, check=False)) == 0


@pytest.mark.parametrize(
    ("logits", "labels", "mask"),
    [
        ((2, 4, 3), (2, 3), (2, 3)),
        ((2, 3, 5), (2, 4), (2, 3)),
        ((2, 3, 7), (2, 3, 2), (2, 3, 2)),
        ((2, 3), (2,), (2,)),
    ],
)
def test_shapes_that_do_not_fit_are_named(logits, labels, mask):
    with pytest.raises(InputError) as error:
        masked_sequence_loss(np.zeros(logits), np.zeros(labels, int), np.ones(mask))
    assert f"logits {list(logits)}, labels {list(labels)} and mask {list(mask)}" in str(error.value)


def test_the_keras_loss_divides_by_the_mask_and_survives_saving():
    logits, labels, mask = make(2, (4, 3), 5)
    model = keras.Sequential([keras.Input((3, 5)), keras.layers.Identity()])
    model.compile(loss=MaskedSequenceLoss(label_smoothing=0.2))
    model.save("model.keras")
    model = keras.models.load_model("model.keras")
    found = model.evaluate(logits, labels, sample_weight=mask, verbose=0)
    assert found == pytest.approx(oracle(logits, labels, mask, 0.2), rel=1e-5)
    found = model.evaluate(logits, np.where(mask > 0, labels, -1), verbose=0)
    assert found == pytest.approx(oracle(logits, labels, mask > 0, 0.2), rel=1e-5)


def test_the_keras_loss_follows_a_keras_mask():
    model = keras.Sequential([keras.layers.Embedding(4, 3, mask_zero=True)])
    model.compile(loss=MaskedSequenceLoss())
    ids, labels = np.array([[1, 2, 0], [3, 0, 0]]), np.array([[0, 1, 2], [2, 1, 0]])
    wanted = oracle(np.array(model(ids)), labels, ids > 0)
    assert model.evaluate(ids, labels, verbose=0) == pytest.approx(wanted, rel=1e-5)
