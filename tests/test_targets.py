"""Plugins whose `y` is a label, floats or an unaligned sequence; further features; pairs with features."""

import json
import wave
from pathlib import Path

import numpy as np
import pytest

import seqyard
from seqyard import CheckFailed, InputError
from seqyard.testing import check_task
from support import CURVES, ROOT, TINY, TINY_PAIRS, eagerly, opened, served, slow, train_until, write

SMALL = {
    **TINY,
    "model.units": 16,
    "model.embedding": 8,
    "optimizer.learning_rate": 0.02,
    "training.batch_size": 32,
}


def plugin(y, options="", features="", more=""):
    """`x` `[B, 6]` holds tokens from 0 to 3, of which the first `n` count."""
    return write(
        "plugins/mine.py",
        f"""
        import keras
        import numpy as np
        import seqyard

        class Scaled(seqyard.Objective):
            def __init__(self, factor):
                self.factor = factor

            def losses(self, outputs, targets):
                return self.factor * keras.ops.abs(outputs - targets["labels"])

        @seqyard.register("mine", {options})
        def input_fn(data_sources, params, training):
            def next_batch(rng):
                x, n = rng.integers(0, 4, (params.batch_size, 6)), rng.integers(3, 7, params.batch_size)
                shift = rng.normal(size=(len(x), 1))
                return {{"inputs": x, "seq_length": n, {features}}}, {y}
            return next_batch
        {more}
        """,
    )


@pytest.mark.parametrize(
    ("y", "options", "target", "output"),
    [
        ("x[:, 0]", "", "one class for the whole sequence", (4,)),
        ("np.eye(4)[x[:, 0]]", "", "one class for the whole sequence", (4,)),
        ("x[:, :2] > 1", "", "2 classes for the whole sequence", (2, 2)),
        ("x[:, 0] / 2", "", "one number for the whole sequence", ()),
        ("x[:, 0]", "objective='mae'", "one number for the whole sequence", ()),
        ("np.stack([x, -x], 2) / 2", "objective='quantile'", "2 numbers at each step", (2, 3)),
        ("x[:, :2]", "", "a sequence that is not aligned with the input", (5,)),
    ],
)
def test_the_target_is_told_from_y(y, options, target, output):
    plugin(y, options)
    data = opened("mine", [])
    assert (str(data.preprocessor.target), data.shapes.output) == (target, output) and data.shapes.looks_ahead


@pytest.mark.parametrize(
    ("y", "features", "message"),
    [
        ("x", '"target_mask": x >= 0', "'target_mask' scores step . of example"),
        ("np.eye(4)[x]", '"target_mask": x >= 0', "'target_mask' scores step . of example"),
        ("x[:, :2]", '"target_mask": np.arange(6) < n[:, None]', r"wanted class ids \[64, 6\]"),
    ],
)
def test_a_mistake_in_classes_at_each_step_is_not_taken_for_another_target(y, features, message):
    plugin(y, features=features)
    with pytest.raises(InputError, match=message):
        opened("mine", [])


def test_a_model_does_not_look_ahead_at_a_value_that_it_is_to_predict():
    plugin("np.roll(x, -1, 1) / 3")
    assert not opened("mine", []).shapes.looks_ahead


def test_a_label_for_the_whole_sequence():
    plugin("x[np.arange(len(x)), n - 1]")
    run = train_until(lambda found: found["accuracy"] == 1 and found["loss"] < 0.05, "mine", overrides=SMALL)
    assert run.predict(["0 1 2", "3 3 3 0 1"]) == ["2", "1"] and 0.1 < run.metrics["baseline_accuracy"] < 0.4
    assert served(run, inputs=[[0, 1, 2, 3]], seq_length=[3])["predictions"].tolist() == [2]


FLOATS = "1000.0 + 100 * (x + x[np.arange(len(x)), n - 1, None])"


def test_floats_at_each_step_may_depend_on_later_inputs():
    plugin(FLOATS, "objective='quantile'")
    run = train_until(lambda found: found["mae"] < 10, "mine", overrides=SMALL)
    ((answer,),) = run.answers(["0 1 3"])
    assert list(map(float, answer.text.split())) == pytest.approx([1300, 1400, 1600], abs=45)
    assert np.shape(answer.details["quantiles"]) == (3, 3)
    assert_float_metrics(run, lambda outputs: np.sort(outputs)[..., 1])


@pytest.mark.parametrize("objective", ["mse", "mae"])
@pytest.mark.slow
def test_the_other_objectives_for_floats(objective):
    plugin(FLOATS, f"objective='{objective}'")
    run = train_until(lambda found: found["mae"] < 10, "mine", overrides=SMALL)
    assert list(map(float, run.predict(["0 1 3"])[0].split())) == pytest.approx([1300, 1400, 1600], abs=45)
    assert run.metrics["loss"] == pytest.approx(run.metrics[objective], rel=1e-3)
    assert_float_metrics(run, lambda outputs: outputs)


def assert_float_metrics(run, point):
    batch = opened("mine", []).valid[0]
    outputs, real = np.array(run.model(batch.features())[0]), np.arange(6) < batch.seq_length[:, None]
    errors = (point(outputs) - batch.labels)[real]
    assert (run.metrics["mse"], run.metrics["mae"]) == pytest.approx(
        (np.mean(errors**2), np.abs(errors).mean()), rel=1e-3
    )
    assert run.metrics["baseline_mse"] == pytest.approx(batch.labels[real].var(), rel=0.1)


def test_an_unaligned_sequence():
    plugin(
        "np.where((x > 1) & (np.diff(x, prepend=0) != 0) & (np.arange(6) < n[:, None]), x, -1)",
        "objective='ctc'",
    )
    run = train_until(
        lambda found: found["symbol_error"] == 0 and found["loss"] < 0.05, "mine", overrides=SMALL
    )
    assert run.predict(["2 2 0 2 3 1", "0 1 0"]) == ["2 2 3", ""]


OWN = """
        @seqyard.register_model("shifted")
        def shifted(shapes, settings):
            tokens, shift = keras.Input((None,), name="inputs"), keras.Input((1,), name="shift")
            return keras.Model([tokens, shift], keras.layers.Dense(1)(shift) + 0 * tokens[:, :1])
"""


def test_a_further_feature_reaches_a_plugins_model_under_its_own_objective():
    plugin("2 * shift[:, 0]", "objective=Scaled(3)", '"shift": shift', OWN)
    overrides = {
        **CURVES,
        "model.name": "shifted",
        "optimizer.learning_rate": 0.03,
        "training.eval_examples": 100,
    }
    run = train_until(lambda found: found["mae"] < 0.05, "mine", overrides=overrides)
    assert run.metrics["loss"] == pytest.approx(3 * run.metrics["mae"], rel=1e-4)
    found = served(run, inputs=[[1, 2]], seq_length=[2], shift=[[1.5]])
    assert found["predictions"] == pytest.approx([3], abs=0.3)
    with pytest.warns(UserWarning, match="gives 'shift', which the model rnn does not read"), eagerly():
        assert check_task("mine", overrides=SMALL)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ("x[:, 0] / 2", "objective=Scaled(-1)", "'loss_non_negative' failed at step 1"),
        slow("np.where(x[:, 0], 0.5, np.nan)", "", "'loss_finite' failed at step 1"),
        slow("np.full((len(x), 3), 2)", "", "'labels_fit' failed at step 1"),
    ],
)
@pytest.mark.eager
def test_the_assertions_hold_for_every_objective(y, options, message):
    plugin(y, options)
    with pytest.raises(CheckFailed, match=message):
        seqyard.train("mine", overrides=SMALL, quiet=True)


def test_an_unknown_objective_is_named():
    plugin("x[:, 0]", "objective='msa'")
    with pytest.raises(InputError, match=r"objective should be one of .*found 'msa'"):
        opened("mine", [])


def tones():
    """WAV files in which each digit is a pitch."""
    for digit, take in np.ndindex(3, 12):
        sound = (
            9000
            * np.sin(np.arange(1200 + 90 * take) * (0.3 + 0.8 * digit + take / 400))
            * np.hanning(1200 + 90 * take)
        )
        with wave.open(f"{digit}_tone_{take}.wav", "wb") as file:
            file.setparams((1, 2, 8000, 0, "NONE", ""))
            file.writeframes(sound.astype(np.int16).tobytes())
    return {
        "data": ["train=*_?.wav", "valid=*_??.wav"],
        "plugins": ROOT / "docs/examples/joined_digits.py",
        "overrides": SMALL,
    }


@pytest.mark.slow
def test_the_example_of_spoken_digits():
    run = train_until(lambda found: found["loss"] < 0.05, "digits", **tones())
    assert run.predict(["2_tone_11.wav", "0_tone_10.wav"]) == ["2", "0"]
    assert len((ROOT / "docs/examples/digits.py").read_text().splitlines()) < 50


@pytest.mark.slow
def test_the_example_of_joined_digits():
    run = train_until(lambda found: found["symbol_error"] == 0, "joined_digits", **tones())
    assert run.predict(["2_tone_11.wav 0_tone_10.wav 1_tone_10.wav"]) == ["2 0 1"]


def inflections():
    stems = dict.fromkeys("".join(np.random.default_rng(n).choice(list("abcde"), 3)) for n in range(60))
    rows = (
        f"{stem}\t{stem}{ending}\tN;{number}\n"
        for stem in stems
        for number, ending in (("SG", ""), ("PL", "e"))
    )
    return write("forms.tsv", "".join(rows))


def test_features_are_whole_symbols_and_turn_copying_on():
    data = opened("pairs", inflections(), features=3)
    assert data.tokenizers["source"].split("ab\tN; PL") == ["a", "b", "\tN", "\tPL"]
    assert data.defaults({"name": "attention"}).model["copying"]
    rows = (line.split("\t") for line in Path("forms.tsv").read_text().splitlines())
    write("other.jsonl", "".join(json.dumps([a, b.upper(), c.split(";")]) + "\n" for a, b, c in rows))
    assert not opened("pairs", "other.jsonl", features=3).defaults({"name": "attention"}).model["copying"]


@pytest.mark.slow
def test_features_decide_the_answer_in_predict_and_in_a_saved_model():
    overrides = {**TINY_PAIRS, "params.features": 3, "decoding.beam": 1}
    run = train_until(
        lambda found: found["sequence_error"] == 0, "pairs", data=inflections(), overrides=overrides
    )
    lines, wanted = zip(*run.dataset("valid")._split("valid"), strict=True)
    assert run.predict(lines) == served(run, text=lines)["text"] == list(wanted)
    assert run.metrics["baseline_sequence_error"] == np.mean(["PL" in line for line in lines])
    with pytest.raises(InputError, match="wanted the source, a tab and its features"):
        run.predict(["abc"])
