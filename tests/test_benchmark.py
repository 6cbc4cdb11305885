"""`seqyard benchmark`: what it trains, chooses and scores, and how it resumes."""

import csv
import json
import os
import re
import shutil
import subprocess
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import seqyard
from forked import Forked
from invoked import invoked
from seqyard import InputError
from seqyard.experiments.benchmark import figure, scores, work
from seqyard.experiments.benchmark.sizes import matched_width
from seqyard.experiments.study import Trials
from support import COMMAND, EXAMPLE_DATA, ROOT, cli, eagerly, logged, write

pytestmark = [pytest.mark.eager, pytest.mark.filterwarnings("ignore:.*(unknown|also in the training)")]
STORED = ROOT / "tests/benchmarks/parity"
CELL = """
    import keras
    import seqyard

    @seqyard.register_mixer("elman")
    class Elman(keras.layers.Layer):
        def __init__(self, units):
            super().__init__()
            self.state_size, self.dense = units, keras.layers.Dense(units, "tanh")

        def call(self, x, states):
            h = self.dense(keras.ops.concatenate([x, states[0]], -1))
            return h, [h]
"""
SMALL = {"training": {"eval_examples": 100, "batch_size": 8}, "board": {"show": "nothing"}}
CONFIG = {
    **SMALL,
    "model": {"layers": 1},
    "learning_rates": [1e-5, 0.03, 1e38],
    "harder_examples": 100,
    "tasks": {"short": {"task": "copy", "params": {"max_length": 2}}},
    "models": {
        "a/b, $c$": {"name": "rnn", "embedding": 4, "learning_rates": [0.01]},
        "rnn": {"embedding": 2},
    },
}
MODELS = ["elman", "a/b, $c$"]


def again(folder, models=MODELS, **changes):
    options = {"seeds": 2, "weights": 900, "steps": 3, "config": CONFIG, "plugins": folder.parent / "cell.py"}
    return seqyard.benchmark("short", models, run=folder, quiet=True, **options | changes)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("made") / "cell.py", CELL).with_name("benchmark")
    with eagerly():
        return folder, again(folder)


@pytest.fixture
def copy(made):
    return shutil.copytree(made[0].parent, "copy") / Path("benchmark")


@pytest.fixture(autouse=True)
def no_figure(monkeypatch):
    """It takes longer than a tiny run. `made` has drawn one."""
    monkeypatch.setattr(figure, "write_figure", lambda *_: [])


@pytest.fixture
def trained(monkeypatch):
    """The names of the runs that are trained."""
    names = []

    def train(**options):
        names.append("/".join(options["run"].parts[-2:]))
        return seqyard.train(**options)

    monkeypatch.setattr(work, "train", train)
    return names


def copied(run, batches):
    """Each example's length, and whether each digit that the run writes for it is right."""
    rows = [batch.inputs[at, : n // 2] for batch in batches for at, n in enumerate(batch.seq_length)]
    answers = run.predict([" ".join(map(str, row)) for row in rows], 100)
    return [
        (2 * len(row), row == np.array(text.split(), int)) for row, text in zip(rows, answers, strict=True)
    ]


def test_the_figures_are_those_of_the_runs_own_answers_to_test_examples(made):
    folder, found = made
    assert [(one.model, one.seed) for one in found.results] == [(m, s) for m in MODELS for s in (0, 1)]
    result = found.results[1]
    run = seqyard.load(result.run, plugins=folder.parent / "cell.py")
    data = run.dataset("test")
    within = copied(run, data.evaluation_batches("test"))
    beyond = [
        one for one in copied(run, [next(data.batches_with({"max_length": 4}, "test", 100))]) if one[0] > 4
    ]
    for accuracy, examples in ((result.accuracy, within), (result.accuracy_beyond, beyond)):
        assert accuracy == pytest.approx(np.concatenate([right for _, right in examples]).mean())
    assert [(p.low, p.high, p.is_beyond, p.accuracy) for p in result.by_length] == [
        (n, n, n > 4, pytest.approx(np.mean([right for length, right in within + beyond if length == n])))
        for n in (2, 4, 6, 8)
    ]
    assert result.weights == sum(np.prod(weight.shape) for weight in run.model.weights)
    assert [one.state_size / one.units for one in found.results] == [1, 1, 2, 2]
    assert all(810 <= one.weights <= 990 for one in found.results)
    rows = list(csv.DictReader((folder / "results.csv").read_text("utf-8").splitlines()))
    assert [(row["model"], float(row["accuracy_beyond"])) for row in rows] == [
        (one.model, one.accuracy_beyond) for one in found.results
    ]
    assert [Path(file).read_bytes()[:4] for file in found.files[-2:]] == [b"%PDF", b"\x89PNG"]


def test_validation_chooses_the_rate_and_a_diverged_one_loses(made):
    folder, found = made
    runs = folder / "short/elman"
    valid = {rate: logged(runs / f"rate-{rate}-seed-0", "valid")[-1] for rate in (1e-5, 0.03)}
    best = min(valid, key=lambda rate: (valid[rate]["sequence_error"], valid[rate]["loss"]))
    assert [one.learning_rate for one in found.results] == [best, best, 0.01, 0.01]
    assert {run.name for run in runs.glob("*-seed-1")} == {f"rate-{best}-seed-1"}
    assert not (runs / "rate-1e+38-seed-0/checkpoints/index.json").exists()


@pytest.mark.parametrize(
    ("errors", "best"), [([1, 1, 1], 3), ([0.2, 0.1, 0.3], 2), ([0, 0, 0], 2), ([0.1, 0, 0], 2), ([0, 0], 2)]
)
def test_the_loss_breaks_a_tie_unless_the_rates_are_flawless(errors, best):
    ranks = {rate: (error, 1 / rate) for rate, error in enumerate(errors, 1)}
    assert work.best_rate(list(ranks), ranks, flawless=0) == best


def test_it_resumes_and_takes_more_models_and_lengths(made, copy, trained):
    def figures(results):
        return [(one.model, one.seed, one.accuracy, one.steps_per_second) for one in results]

    wider = again(copy, ["rnn", "a/b, $c$"], seeds=1, overrides=["optimizer.learning_rate=0.01"])
    assert trained == ["rnn/rate-0.01-seed-0"]
    assert figures(wider.results[1:]) == figures(made[1].results[2:3])

    trained.clear()
    (further,) = again(copy, "elman", seeds=1, overrides={"harder.max_length": 5}).results
    assert (trained, further.by_length[-1].high) == ([], 10)
    assert figures([further]) == figures(made[1].results[:1])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"steps": 4, "models": "attention"}, "training.steps is 3 there, and 4 now"),
        ({"weights": 950}, "`weights` is 900 there, and 950 now"),
        ({"config": CONFIG | {"models": {"elman": {"dropout": 0.1}}}}, "model.dropout is not set there"),
        ({"overrides": "params.max_length=3"}, "for short, params.max_length is 2 there"),
        (
            {"models": "b", "config": CONFIG | {"models": {"b": {"params": {"max_length": 3}}}}},
            "its validation examples are not those that elman had",
        ),
    ],
)
def test_a_folder_of_other_settings_is_refused(made, changes, message):
    with pytest.raises(InputError, match=message):
        again(made[0], **{"models": "elman"} | changes)


def test_the_figures_of_an_edited_mixer_are_not_given_again(copy):
    write("copy/cell.py", CELL.replace('"tanh"', '"sigmoid"'))
    with pytest.raises(InputError, match="To benchmark a changed model, give it another name"):
        again(copy, "elman")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "lstn"}, "not an entry of the config, a mixer or a model. Did you mean 'lstm'"),
        ({"tasks": "party"}, "Did you mean 'parity'"),
        ({"models": None}, "no model is named"),
        ({"seeds": 0}, "`seeds` should be from 1"),
        (
            {"weights": 10},
            "rnn on parity: it has .* weights, not 10 within 10%. That is its nearest, at 1 units",
        ),
        ({"weights": 10**15}, "too many to train"),
        ({"weights": 9000, "overrides": "model.units=4"}, "Its settings fix its width"),
        ({"overrides": "model.name=rnn"}, "would be the same for all"),
        ({"overrides": "learning_rates=0,1"}, "learning_rates.*greater than 0"),
        ({"overrides": "harder.length=9"}, "unknown setting 'params.length'"),
        ({"config": {"models": {"rnn": "wide"}}}, "models: should give each name its settings"),
        ({"config": {"models": {"rnn": {"unit": 3}}}}, "rnn on parity: unknown setting 'model.unit'"),
    ],
)
def test_a_mistake_is_told_before_any_training(options, message, trained):
    with pytest.raises(InputError, match=message):
        seqyard.benchmark(**{"tasks": "parity", "models": "rnn", "run": "b", "config": SMALL} | options)
    assert not trained


@pytest.mark.parametrize("heads", [1, 6])
@pytest.mark.parametrize("wanted", [700, 5000, 123_456, 3_000_000])
@pytest.mark.parametrize(
    "weights", [lambda n: 9 * n * n + 40 * n, lambda n: 600 + 30 * n], ids=["square", "line"]
)
def test_the_width_is_near_or_the_nearest_after_few_builds(weights, wanted, heads):
    built = []

    def count(units):
        assert units % heads == 0
        built.append(units)
        return weights(units)

    units, found = matched_width(count, 126, wanted)
    nearest = min(abs(np.log(weights(np.arange(heads, 200_000, heads)) / wanted)))
    assert found == weights(units)
    assert abs(found / wanted - 1) <= 0.04 or abs(np.log(found / wanted)) == pytest.approx(nearest)
    assert len(built) <= 9


@pytest.mark.parametrize("model", [{"name": "rnn"}, {"name": "stack", "mixer": "attention"}])
def test_long_examples_score_the_same_in_pieces_and_a_growing_state_has_a_limit(model, monkeypatch):
    overrides = {**SMALL, "model": {**model, "units": 8, "layers": 1}, "params.max_length": 3}
    run = seqyard.train("parity", steps=1, overrides=overrides, quiet=True)
    harder = {"min_length": 4, "max_length": 11}
    wanted = run.evaluate("test", overrides={"params": harder}, interval=False)
    for name, value in {"_PIECE": 4, "_AT_ONCE": 600}.items():
        monkeypatch.setattr(scores, name, value)
    found = scores.scores_of(run, "test", harder, 100)
    assert found["accuracy_beyond"] == pytest.approx(wanted["token_accuracy"])
    by_length = {str(point["low"]): point["accuracy"] for point in found["by_length"] if point["is_beyond"]}
    assert by_length == pytest.approx(wanted["token_accuracy_by_difficulty"])

    # An LSTM has two vectors. Attention keeps each step's key and value, and a mark that it is real.
    assert (found["state_size"], found["state_growth"]) == ((16, 0) if model["name"] == "rnn" else (0, 17))
    monkeypatch.setattr(scores, "_LONGEST_WHOLE", 10)
    limited = scores.scores_of(run, "test", harder, 100)
    if model["name"] == "rnn":
        assert limited == found
    else:
        assert "at most 10 steps, and the harder examples have 11" in limited["error"]
        assert (limited["accuracy_beyond"], limited["by_length"]) == (None, found["by_length"][:-1])


def test_a_stream_has_its_own_metric_and_the_first_models_size(trained):
    config = write(
        "text.yaml",
        """
        task: text
        training: {batch_size: 2}
        params: {num_steps: 4, unit: word}
        board: {show: nothing}
        models:
          small: {name: lstm_lm, units: 12, embedding: 8, learning_rates: 0.01}
          rnn: {embedding: 4, layers: 1, learning_rates: 1e38}
        """,
    )
    for split, count in (("train", 9), ("valid", 1)):
        write(f"corpus/{split}.txt", f"the cat sits in {split}\n" * count)
    command = ["benchmark", "--config", config, "--data=corpus", "--run=b", "--seeds=1", "--steps=2"]
    table = " ".join(invoked(*command).stdout.split())
    assert f"{logged('b/text/small/rate-0.01-seed-0', 'valid')[-1]['loss']:.4g}" in table
    assert "rnn on text diverged at every rate" in table
    assert "text has no test split" in table

    test = write("corpus/test.txt", "in the cat\n")
    small, rnn = json.loads(invoked(*command, "--json").stdout)["results"]
    wanted = seqyard.load(small["run"]).evaluate("test", data=test, interval=False)
    assert (small["metric"], small["value"]) == ("perplexity", pytest.approx(wanted["perplexity"]))
    assert (small["units"], small["accuracy_beyond"], rnn["value"]) == (12, None, None)
    assert rnn["weights"] == pytest.approx(small["weights"], rel=0.1)
    assert trained == ["small/rate-0.01-seed-0", *["rnn/rate-1e+38-seed-0"] * 2]  # It may have been mended.

    write("corpus/train.txt", "the cat sits in train\n" * 10)
    with pytest.raises(InputError, match="its training examples are not those that small had"):
        invoked(*command)


@pytest.mark.slow
def test_labels_from_rows_get_three_rates_round_their_usual_one():
    rows = list(csv.DictReader(EXAMPLE_DATA["classify"].read_text("utf-8").splitlines()))[::4]
    overrides = {**SMALL, "model.units": 4, "model.embedding": 4}
    found = seqyard.benchmark(
        "classify", "classifier", run="b", data=iter(rows), seeds=1, steps=1, overrides=overrides, quiet=True
    )
    (result,) = found.results
    assert np.divide(result.rates, result.rates[1]) == pytest.approx([1 / 3, 1, 3], rel=0.05)
    assert result.accuracy == logged(result.run, "valid")[-1]["accuracy"]
    assert "classify has no test split" in found.notes[-1]


def test_a_process_waits_for_a_held_trial_and_takes_it_over_if_it_is_dropped():
    first, second = (Trials(Path("b"), "benchmark") for _ in range(2))
    taken = []

    def due(trials):
        ended = [trial.user_attrs["settings"] for trial in trials.trials if "state" in trial.user_attrs]
        return [name for name in "ab" if name not in ended]

    def work():
        for trial in second.claims_of(lambda: due(second)):
            taken.append(trial.user_attrs["settings"])
            second.tell(trial, "finished", 0)

    with closing(first.claims_of(lambda: due(first))) as claims:
        assert next(claims).user_attrs["settings"] == "a"
        (other := threading.Thread(target=work)).start()
        while due(first) != ["a"]:
            time.sleep(0.01)
        assert (taken, other.is_alive()) == (["b"], True)
    other.join()
    assert (taken, len(first.trials)) == (["b", "a"], 2)


@pytest.mark.slow
def test_two_processes_and_a_kill_give_the_figures_of_one():
    command = ["benchmark", "--tasks=parity", "--models=rnn", "--seeds=2", "--steps=12", "--json"]
    command += [
        f"--set={text}" for text in ("model.units=4", "params.max_length=4", "training.eval_examples=100")
    ]
    command += ["--set=training.checkpoint_every=2", "--set=learning_rates=0.01,0.03"]
    killed = Forked(*command, "--run=shared")
    while not any(Path("shared").glob("*/*/*/checkpoints/index.json")):
        time.sleep(0.01)
    killed.process.kill()
    both = [Forked(*command, "--run=shared") for _ in range(2)]
    outputs = [*(one.ended(0) for one in both), cli(*command, "--run=alone")]
    figures = [
        [(r["learning_rate"], r["metrics"]) for r in json.loads(one.stdout)["results"]] for one in outputs
    ]
    assert figures[0] == figures[1] == figures[2]
    assert len(Trials(Path("shared"), "benchmark").trials) == 5


def test_a_stored_benchmark_keeps_its_figures_and_takes_another_seed(trained):
    """Never regenerate it."""
    options = {"seeds": 2, "weights": 300, "steps": 2, "config": STORED.with_suffix(".yaml"), "quiet": True}
    then, now = seqyard.benchmark(run=shutil.copytree(STORED, "b"), **options).results
    (row,) = csv.DictReader((STORED / "results.csv").read_text("utf-8").splitlines())
    assert trained == ["gru/rate-0.01-seed-1"]
    assert (then.accuracy, then.accuracy_beyond) == (float(row["accuracy"]), float(row["accuracy_beyond"]))
    assert now.weights == then.weights == int(row["weights"])


@pytest.mark.slow
def test_the_tutorial_runs_and_its_figures_hold():
    """As written, but for one seed and one of its rates."""
    page = (ROOT / "docs/new-layer.md").read_text(encoding="utf-8")
    for path, text in re.findall(r"`([\w/]+\.(?:py|yaml))`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        write(path, text)
    script = "\n".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    script = script.replace("seqyard benchmark", "seqyard benchmark --seeds 1 --set learning_rates=0.02")
    env = {**os.environ, "PATH": f"{Path(COMMAND[0]).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", script], env=env, capture_output=True, text=True, check=False)
    assert (done.returncode, "warning" in done.stderr.lower()) == (0, False), done.stderr
    rows = list(csv.DictReader(Path("runs/parity/results.csv").read_text("utf-8").splitlines()))
    solved = {row["model"]: float(row["accuracy_beyond"]) > 0.8 for row in rows}
    assert solved == {"minimal": False, "gru": True, "attention": False, "flipping": True}
    assert all(re.search(rf"\n{row['model']} +{int(row['weights']):,} ", page) for row in rows)
    assert Path("runs/parity/lengths.png").exists()
