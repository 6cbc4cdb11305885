import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from seqyard import CheckFailed, InputError, SequenceBatch, check_3d
from seqyard.decoding.greedy import greedy
from seqyard.models.layers.logits import with_copies
from seqyard.objectives.sampled_softmax import sample_candidates
from support import log_softmax


@given(st.integers(0, 10**6), st.lists(st.integers(1, 4), min_size=2, max_size=4))
def test_sequence_batch_matches_numpy_row_by_row(seed, shape):
    rng = np.random.default_rng(seed)
    mask = rng.choice([0, 0.5, 1], shape[:2])
    mask[:, 0] = 1
    values = -rng.uniform(1, 9, shape).astype("float32")
    weights = rng.normal(size=(shape[0], 3, shape[1]))
    values[mask == 0] = np.nan
    batch = SequenceBatch(values, mask)
    mean, highest, sums = batch.reduce_mean(), batch.reduce_max(), batch.weighted_sum(weights)
    for row, real in enumerate(mask > 0):
        kept, weight = values[row, real], mask[row, real]
        np.testing.assert_allclose(mean[row], np.average(kept, axis=0, weights=weight), rtol=1e-5)
        np.testing.assert_array_equal(highest[row], kept.max(axis=0))
        np.testing.assert_allclose(
            sums[row], np.tensordot(weights[row][:, real] * weight, kept, 1), atol=1e-4
        )
    np.testing.assert_allclose(batch.weighted_sum(weights[:, 1]), sums[:, 1], atol=1e-5)
    np.testing.assert_array_equal(batch.with_pad_value(7).values, np.nan_to_num(values, nan=7))


def test_sequence_batch_of_integers():
    batch = SequenceBatch([[-3, -4, 9]], [[True, True, False]])
    assert (float(batch.reduce_mean()[0]), int(batch.reduce_max()[0])) == (-3.5, -3)


@pytest.mark.parametrize("method", ["reduce_mean", "reduce_max"])
def test_an_empty_row_is_an_error(method):
    def reduce(mask):
        return getattr(SequenceBatch([[1.0, 2], [3, 4]], mask), method)()

    with pytest.raises(CheckFailed, match="rows_not_empty"):
        reduce([[1, 0], [0, 0]])
    with pytest.raises(tf.errors.InvalidArgumentError, match="rows_not_empty"):
        tf.function(reduce)(tf.constant([[1, 0], [0, 0]]))


def test_an_empty_row_is_zero_where_allowed():
    mean = SequenceBatch([[1.0, 2], [3, 4]], [[1, 1], [0, 0]]).reduce_mean(allow_empty=True)
    assert mean.numpy().tolist() == [1.5, 0]


def test_sequence_batch_names_shapes_that_differ():
    with pytest.raises(InputError, match=r"found \[2, 3\] and \[2, 4\]"):
        SequenceBatch(np.zeros((2, 3)), np.ones((2, 4)))


@pytest.mark.parametrize("shape", [(2, 3), (1, 2, 3, 4), (2, 0, 3)])
def test_check_3d_refuses_known_shapes(shape):
    with pytest.raises(CheckFailed) as error:
        check_3d(np.zeros(shape))
    assert str(list(shape)) in str(error.value)


@pytest.mark.parametrize("known", [[None, None, 3], None])
def test_check_3d_checks_unknown_sizes_at_run_time(known):
    signature = [tf.TensorSpec(known)]
    with pytest.raises(CheckFailed, match="require_static"):
        tf.function(lambda x: check_3d(x), input_signature=signature).get_concrete_function()
    lenient = tf.function(lambda x: check_3d(x, require_static=False), input_signature=signature)
    np.testing.assert_array_equal(lenient(tf.fill((1, 2, 3), 5.0)), np.full((1, 2, 3), 5))
    for shape in [(1, 0, 3)] if known else [(1, 0, 3), (2, 2)]:
        with pytest.raises(tf.errors.InvalidArgumentError, match="rank 3"):
            lenient(tf.zeros(shape))


def test_sampled_classes_hold_the_labels_and_estimate_the_denominator():
    rng = np.random.default_rng(0)
    weights, exp_logits = rng.uniform(0.1, 5, 60).astype("float32"), rng.uniform(0, 2, 60)
    labels, seeds = np.array([[3, 3, 59], [0, -1, 60]], "int32"), keras.random.SeedGenerator(1)
    draw = tf.function(lambda: sample_candidates(tf.constant(labels), tf.constant(weights), 8, seeds))
    estimates = []
    for _ in range(2000):
        classes, log_inclusion, places = (part.numpy() for part in draw())
        assert len(set(classes)) == 14
        assert np.where(places < 0, -1, classes[places]).tolist() == [[3, 3, 59], [0, -1, -1]]
        estimates.append((exp_logits[classes] / np.exp(log_inclusion)).sum())
    assert np.mean(estimates) == pytest.approx(exp_logits.sum(), rel=0.03)


def test_sampling_more_than_there_are_is_the_full_softmax():
    chosen = sample_candidates(tf.constant([0, 1, 2]), tf.ones(3), 5, keras.random.SeedGenerator(0))
    assert sorted(chosen.classes.numpy()) == [0, 1, 2]
    assert chosen.log_inclusion.numpy().tolist() == [0, 0, 0]


def test_copying_adds_each_positions_probability_to_its_token():
    rng = np.random.default_rng(0)
    logits, scores = (
        rng.normal(size=(1, 2, 3)).astype("float32"),
        rng.normal(size=(1, 2, 4)).astype("float32"),
    )
    shares = np.exp(log_softmax(np.concatenate([logits, scores], axis=-1)))
    wanted = np.zeros((1, 2, 7))
    for place, token in enumerate([0, 1, 2, 2, 4, 4, 0]):
        wanted[..., token] += shares[..., place]
    found = with_copies(tf.constant(logits), tf.constant(scores), tf.constant([[2, 4, 4, 0]]))
    np.testing.assert_allclose(np.exp(found), wanted, atol=1e-6)


def test_greedy_feeds_back_its_own_choices():
    def step(t, previous, total):  # Names previous + t + total, of 10 classes.
        return tf.one_hot((previous + t + total) % 10, 10), total + 1

    asked = np.array([[1, 1, 1, 1], [0, 1, 1, 0]], bool)[..., None]
    assert greedy(step, tf.constant(3), asked).numpy()[..., 0].tolist() == [[2, 7, 4, 3], [-1, 4, 1, -1]]
