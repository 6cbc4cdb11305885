"""`evaluate --dynamic` against the formula, in NumPy and a window at a time."""

import numpy as np
import pytest
import tensorflow as tf

import seqyard
from seqyard import InputError
from seqyard.data.batching import scoring_windows
from seqyard.kinds.stream import dynamic
from seqyard.kinds.stream.dataset import _batches
from support import ROOT, TINY_LM, cli, eagerly, write, write_corpus


def oracle(run, rate):
    """The test split's perplexity. The gradients are those of TensorFlow's own cross-entropy."""
    model, data = run.model, run.dataset("test")

    @tf.function(autograph=False)
    def read(inputs, labels, state):
        with tf.GradientTape() as tape:
            logits, state = model({"inputs": inputs}, state=state)
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(tf.maximum(labels, 0), logits)
            loss = tf.reduce_mean(losses := tf.where(labels >= 0, losses, 0.0))
        gradients = tape.gradient(loss, model.trainable_variables)
        return tf.reduce_sum(losses), list(map(tf.convert_to_tensor, gradients)), state

    def windows(split):
        state = model.initial_state(1)
        for batch in run.dataset(split, run.settings.data).evaluation_batches(split):
            loss, gradients, state = read(batch.inputs, batch.labels, state)
            yield float(loss), np.concatenate([np.ravel(gradient) for gradient in gradients])

    usual = np.sqrt(np.mean([gradient**2 for _, gradient in windows("train")], axis=0))
    size, variables = usual / usual.mean(), model.trainable_variables
    weights = trained = np.concatenate([np.ravel(variable) for variable in variables])
    ends, total = np.cumsum([np.size(variable.numpy()) for variable in variables]), 0.0
    for loss, gradient in windows("test"):
        total += loss
        weights = weights + np.minimum(dynamic._DECAY * size, 1) * (trained - weights)
        weights = weights - rate * gradient / usual.mean() / (size + dynamic._FLOOR)
        for variable, values in zip(variables, np.split(weights, ends), strict=False):
            variable.assign(values.reshape(variable.shape))
    return np.exp(total / sum(batch.mask.sum() for batch in data.evaluation_batches("test")))


def test_the_model_learns_from_what_it_has_scored_and_is_then_put_back():
    write_corpus("data")
    for split, line in (("valid", "a dog sings all day"), ("test", "the bird sits in parks")):
        write(f"data/{split}.txt", f"{line}\n" * 20)
    run = seqyard.train("ptb", data="data", steps=15, overrides=TINY_LM, quiet=True)
    before = run.model.get_weights()
    metrics = run.evaluate("test", dynamic=True)
    np.testing.assert_equal(run.model.get_weights(), before)
    found = metrics["dynamic"]
    assert found["perplexity"] == pytest.approx(oracle(run, found["rate"]), rel=2e-3)
    assert found["perplexity"] < 0.8 * metrics["perplexity"]


def test_only_the_first_windows_of_the_training_text_are_read():
    class Counted:
        """A text of a million million tokens, each of which is its own place."""

        def __len__(self):
            return 10**12 + 1

        def __getitem__(self, places):
            return places

    batches = dynamic._first(_batches(scoring_windows(Counted(), 2, 5)), 30)
    rows = np.concatenate([batch.inputs for batch in batches], axis=1)
    assert rows.tolist() == [list(range(start, start + 15)) for start in (0, 10**12 // 2)]


@pytest.mark.slow
def test_it_joins_a_cache_and_an_ensemble_and_is_for_language_models_alone():
    data = [write(f"{split}.txt", "a cat sits\n" * n) for split, n in (("train", 12), ("valid", 2))]
    with eagerly():
        runs = [
            seqyard.train("ptb", data=data, steps=1, seed=s, overrides=TINY_LM, quiet=True) for s in (0, 1)
        ]
        seqyard.ensemble([run.path for run in runs], run="both")
    assert (
        "dynamic evaluation and a cache of the last 30"
        in cli("evaluate", "both", "--dynamic", "--cache", 30).stdout
    )
    with pytest.raises(InputError, match="dynamic evaluation is for language models"):
        seqyard.load(ROOT / "tests/runs/format-1/pointer").evaluate(dynamic=True)
