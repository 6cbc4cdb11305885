"""Classifying numeric sequences: the model and its solution, and the same answers from every form of it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import seqyard
from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.kinds.series import dataset
from seqyard.kinds.series.ridge import PENALTIES, blended_ridge
from seqyard.kinds.words.corpus import stacked
from seqyard.models.building import build_model
from seqyard.serving.requests import Predict
from support import CURVES, ROOT, cli, eagerly, served, write

SMALL = {**CURVES, "model.dilations": 3, "model.kernels": 24}
STORED = ROOT / "tests/exports/format-3/rocket"


def bumps(count, seed=0):
    """The label tells which channel has a bump in its third quarter. Their units are far apart."""
    rng, found = np.random.default_rng(seed), []
    for n in range(count):
        values = rng.normal(0, 0.1, (steps := rng.integers(24, 33), 2))
        if n % 3 < 2:
            values[steps // 2 + 1 : 3 * steps // 4 - 1, n % 3] += 2
        found.append(((values * [1, 500] + [0, 9000]).round(2), ["left", "right", "none"][n % 3]))
    return found


def long_lines(examples):
    rows = [f"w{n},{t},{a},{b},{y}" for n, (x, y) in enumerate(examples) for t, (a, b) in enumerate(x)]
    return ["id,time,a,b,label", *rows]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    with eagerly():
        data = write(folder / "bumps.csv", "\n".join(long_lines(bumps(30))))
        return seqyard.train("classify", data=data, run=folder / "run", overrides=SMALL, quiet=True)


def test_the_features_are_shares_of_steps_above_thresholds_whatever_the_padding():
    rng = np.random.default_rng(0)
    sequences = [rng.normal(size=(steps, 2)).astype(np.float32) for steps in (30, 7, 1)]
    shapes = Shapes(2, None, 1, 3, kind="series", output=(3,), pooled=True, more={"usual_steps": 33})
    model = build_model({"name": "rocket", "dilations": 3, "kernels": 8, "thresholds": 2}, shapes)
    features = {"inputs": stacked(sequences), "seq_length": np.array([30, 7, 1], np.int32)}
    model.fit_features([Batch(features, {}, {})], rng)
    features["inputs"][1:, 7:] = np.nan
    found = np.asarray(model.fixed_features(features))
    kernels, thresholds = model.kernels.numpy().reshape(6, 9, 2, 8), model.thresholds.numpy()
    for x, own in zip(sequences, found, strict=True):
        along, wanted = (np.arange(len(x)) + 0.5) / len(x), []
        windows = [np.ones(len(x)), *(np.maximum(0, 1 - 2 * abs(along - peak)) for peak in (0, 0.5, 1))]
        for group, d in enumerate([1, 2, 4] * 2):
            view = np.pad(np.diff(x, axis=0, prepend=x[:1]) if group > 2 else x, [(4 * d, 4 * d), (0, 0)])
            z = sum(view[j * d : j * d + len(x)] @ kernels[group, j] for j in range(9))
            above = np.clip(z[:, None] - thresholds[group], -1, 1)
            wanted += [np.tensordot(window / (window.sum() or 1), above, 1) for window in windows]
        np.testing.assert_allclose(own, np.ravel(wanted), atol=1e-3)
    assert found[0].std() > 0.1 and abs(found[0].mean()) < 0.3  # The thresholds lie among the values.


def test_the_ridge_is_that_of_the_normal_equations_at_the_penalty_that_leaving_out_prefers():
    rng = np.random.default_rng(0)
    features, weights = rng.normal(size=(14, 30)).astype(np.float32), rng.uniform(0.5, 2, 14)
    features[:, 1:20] += 3 * features[:, :1]
    targets = features[:, :2] + rng.normal(size=(14, 2))
    found = blended_ridge(features.copy(), targets, weights, np.zeros(30, int), [[1]])
    x = (features - found.center) * found.scale
    size, x = np.square(x).sum(axis=1).mean(), np.c_[x, np.ones(14)]
    weights /= weights.mean()

    def solved(penalty, rows):
        weighted = x[rows].T * weights[rows]
        return np.linalg.solve(
            weighted @ x[rows] + np.diag([penalty * size] * 30 + [0]), weighted @ targets[rows]
        )

    left_out = {p: np.array([x[n] @ solved(p, np.arange(14) != n) for n in range(14)]) for p in PENALTIES}
    best = min(PENALTIES, key=lambda p: weights @ np.square(left_out[p] - targets).sum(axis=1))
    assert PENALTIES[0] < best < PENALTIES[-1]
    np.testing.assert_allclose(found.left_out, left_out[best], atol=2e-3)
    np.testing.assert_allclose(np.vstack([found.kernel, found.bias]), solved(best, slice(None)), atol=2e-3)


def test_the_blend_trusts_the_group_that_predicts():
    rng = np.random.default_rng(0)
    targets = rng.normal(size=(40, 1))
    features = (rng.normal(size=(40, 60)) + 2 * targets * (np.arange(60) >= 30)).astype(np.float32)
    found = blended_ridge(features.copy(), targets, np.ones(40), np.arange(60) // 30, [[1, 0], [0, 1]])
    assert np.abs(found.kernel[:30]).max() < 1e-6 and np.square(found.left_out - targets).mean() < 0.05
    outputs = (features - found.center) * found.scale @ found.kernel + found.bias
    np.testing.assert_allclose(outputs, targets, atol=0.3)


@pytest.mark.eager
def test_it_learns_from_every_example_and_answers_each_sequence(run):
    new = bumps(12, seed=1)
    assert run.task.name == "classify" and run.metrics["examples"] < 10 < run.metrics["accuracy"] * 100
    assert (run.settings.training.steps, run.settings.optimizer.learning_rate) == (1, 1e-6)
    found = list(seqyard.load(run.path).answers(long_lines(new), nbest=3))
    assert [answers[0].text for answers in found] == [label for _, label in new]
    assert all(
        sum(a.score for a in answers) == pytest.approx(1) and answers[0].score > 0.7 for answers in found
    )
    write("new.csv", "\n".join(long_lines(new)))
    assert run.evaluate("test", data="new.csv")["confusion"] == {y: {y: 4} for _, y in new}
    outputs = Predict(inputs=long_lines(new[:2])).outputs(run, long_lines(new[:2]))
    assert [(one["input"], one["answer"]) for one in outputs] == [("w0", "left"), ("w1", "right")]
    assert run.predict_table("new.csv", "answers.jsonl") == 12
    first = json.loads(Path("answers.jsonl").read_text().splitlines()[0])
    assert first == {
        "id": "w0",
        "label": "left",
        "answer": "left",
        "probability": pytest.approx(found[0][0].score),
    }


@pytest.mark.eager
def test_a_frame_gets_a_row_for_each_sequence(run):
    pd = pytest.importorskip("pandas")
    frame = pd.read_csv(write("new.csv", "\n".join(long_lines(bumps(3, seed=1))))).drop(columns="label")
    frame["id"] = frame["id"].str[1:].astype(int)
    found = run.predict_table(frame.iloc[::-1])
    assert found[["id", "answer"]].values.tolist() == [[2, "none"], [1, "right"], [0, "left"]]
    assert run.predict(frame.set_index(["id", "time"])) == ["left", "right", "none"]


@pytest.mark.eager
def test_it_explains_abstains_and_doubts(run):
    ((values, _), (right, _)) = bumps(2, seed=2)
    for x, channel in ((values, "a"), (right, "b")):
        ((best,),) = run.answers([x], explain=True)
        stretch = next(one for one in best.details["explanation"] if one["end_step"] - one["start_step"] < 9)
        assert stretch["channel"] == channel and len(x) * 3 // 8 <= stretch["start_step"] <= len(x) * 3 // 4
    assert len(list(run.answers([run.predictor().expects().example]))) == 1
    assert "2 channels (a, b)" in run.predictor().expects()[0]
    assert run.predict([values], min_probability=1) == [""]
    odd = [values[:5], values * [1, np.nan], values * [1, 1000]]
    assert [[notice.code for notice in best.notices] for (best,) in run.answers(odd)] == [
        ["unusual_length"],
        ["missing_channel"],
        ["unusual_values"],
    ]


def test_a_saved_model_fills_gaps_and_answers_as_the_run_does(run):
    sequences = [x.astype(np.float32) for x, _ in bumps(3, seed=3)]
    sequences[0][[0, 5, 6, -1]], sequences[1][10:14, 1] = np.nan, np.nan
    found = served(run, inputs=stacked(sequences), seq_length=list(map(len, sequences)))
    wanted = [best for (best,) in run.answers(sequences)]
    assert found["label"] == [best.text for best in wanted]
    np.testing.assert_allclose(found["probability"], [best.score for best in wanted], atol=1e-3)


def test_the_command_answers_a_file_and_a_pipe_from_a_stored_export():
    lines = long_lines(bumps(3, seed=4))
    from_file = cli("predict", STORED, "--input", write("new.csv", "\n".join(lines)), "--json").stdout
    records = map(json.loads, from_file.splitlines())
    assert [(one["input"], one["answer"]) for one in records] == [
        ("w0", "left"),
        ("w1", "right"),
        ("w2", "none"),
    ]
    assert cli("predict", STORED, stdin="\n".join(lines)).stdout.split() == ["left", "right", "none"]


@pytest.mark.parametrize("label_type", ["number", "several"])
@pytest.mark.eager
def test_the_target_may_be_a_number_or_several_labels(label_type):
    def examples(count, seed):
        rng, t = np.random.default_rng(seed), np.arange(32)
        for rate, is_high in zip(rng.uniform(0.3, 1.2, count), rng.random(count) < 0.5, strict=True):
            rate = rate if label_type == "number" else 0.3 + 0.8 * (rate > 0.75)
            tags = ",".join(["fast"] * int(rate > 0.75) + ["high"] * int(is_high))
            yield (
                np.sin(rate * t + rng.uniform(0, 6)) + 3 * is_high,
                100 * rate if label_type == "number" else tags,
            )

    overrides = {**SMALL, "training.refit": False, "params.label_type": label_type}
    run = seqyard.train("classify", data=list(examples(60, 0)), overrides=overrides, quiet=True)
    sequences, targets = zip(*examples(8, 1), strict=True)
    found = run.predict(np.array(sequences))
    if label_type == "number":
        assert list(map(float, found)) == pytest.approx(targets, abs=8)
    else:
        assert found == list(targets)


@pytest.mark.slow
def test_an_onnx_export_answers_as_its_run_does(run):
    export, lines = seqyard.load(run.export("onnx", "onnx").path), long_lines(bumps(6, seed=5))
    for (ours,), (theirs,) in zip(
        run.answers(lines, explain=True), export.answers(lines, explain=True), strict=True
    ):
        assert replace(theirs, score=0, log_probability=0, details=None) == replace(
            ours, score=0, log_probability=0, details=None
        )
        assert theirs.score == pytest.approx(ours.score, abs=1e-3)
        assert theirs.details["explanation"][0] == pytest.approx(ours.details["explanation"][0], abs=1e-2)


@pytest.mark.slow
def test_training_goes_on_from_a_solution_for_only_some_examples(monkeypatch):
    monkeypatch.setattr(dataset, "MOST_SOLVED", 2)  # So one label is not among them.
    rows = [(x.T, y) for x, y in bumps(300)]
    run = seqyard.train("classify", data=rows, overrides={**SMALL, "training.refit": False}, quiet=True)
    assert run.settings.training.steps > 1 and run.metrics["accuracy"] > 0.95
