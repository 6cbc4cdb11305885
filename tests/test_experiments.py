"""`compare`, `ensemble`, `--refit` and `--minutes`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import seqyard
from invoked import invoked
from seqyard import InputError
from seqyard.models.compiling import outputs_of
from seqyard.runs.checkpoints import Checkpoints
from seqyard.training import budget
from seqyard.training.scoring import Scoring
from support import (
    CURVES,
    EXAMPLE_DATA,
    PARITY,
    ROOT,
    TINY,
    TINY_LM,
    TINY_PAIRS,
    log_softmax,
    outcome,
    reversals,
    slow,
    write,
    write_corpus,
    write_pairs,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(tokens are unknown|length limit|not compared with its run)"
)
STORED = ROOT / "tests/runs"


def with_noise(run, name, scale=0.05):
    """A copy of a run with other weights, which is quicker than training another."""
    other, rng = seqyard.load(shutil.copytree(run, name)), np.random.default_rng(0)
    for weight in other.model.trainable_weights:
        weight.assign_add(rng.normal(0, scale, weight.shape).astype("float32"))
    Checkpoints(other.path / "checkpoints").save(other.step + 1, other.model, {}, is_best=True)
    return other


@pytest.fixture(scope="module")
def tickets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tickets")
    options = {"data": EXAMPLE_DATA["classify"], "steps": 60, "overrides": CURVES, "quiet": True}
    good = seqyard.train("classify", run=folder / "good", **options)
    return good, with_noise(good.path, folder / "bad", 1.0)


@pytest.mark.eager
def test_a_comparison_agrees_with_the_runs_own_answers(tickets):
    good, bad = tickets
    examples = [e for batch in Scoring(good, "valid").batches for e in batch.examples]
    ours, theirs = (np.array(run.predict([e.line for e in examples])) for run in tickets)
    wanted = np.array([e.target for e in examples])
    gain = np.mean(ours == wanted) - np.mean(theirs == wanted)

    found = json.loads(invoked("compare", bad.path, good.path, bad.path, "--json").stdout)
    first, better, same = found["runs"]
    assert (found["metric"], first["metrics"]["accuracy"]) == ("accuracy", np.mean(theirs == wanted))
    assert (better["difference"], better["verdict"]) == (pytest.approx(gain), "higher")
    assert 0 < better["interval"][0] < gain < better["interval"][1]
    assert better["disagreements"] == np.sum(ours != theirs)
    assert [one["answer"] for one in better["examples"]] == good.predict(
        [e["input"] for e in better["examples"]]
    )
    assert (same["difference"], same["p_value"], same["verdict"]) == (0, 1, "no clear difference")
    said = invoked("compare", good.path, bad.path).stdout
    assert f"The run {bad.path} has a lower accuracy than the run {good.path}." in said
    assert "better" not in said and "worse" not in said


@pytest.mark.eager
def test_only_groups_of_seeds_can_be_better(tickets):
    def seeds(run, name):
        for seed in range(3):
            config = Path(shutil.copytree(run.path, f"{name}/{seed}"), "config.yaml")
            text = config.read_text().replace("seed: 0", f"seed: {seed}")
            config.write_text(text.replace("log_every: 50", f"log_every: {len(name)}"))
        return [f"{name}/{seed}" for seed in range(3)]

    good, bad = seeds(tickets[0], "good"), seeds(tickets[1], "bad")
    first, other = seqyard.compare([bad[0], *good, *bad[1:]]).runs
    assert (list(first.seeds), list(other.seeds), other.verdict) == (bad, good, "better")
    assert other.difference == pytest.approx(
        np.mean([*other.seeds.values()]) - np.mean([*first.seeds.values()])
    )
    assert (
        "The model of bad/0 and 2 more is worse than that of good/0"
        in invoked("compare", "good", "bad").stdout
    )
    few, repeated = seqyard.compare([bad[:2], good[:2], good[:1]]).runs[1:]
    assert few.verdict == repeated.verdict == "too few seeds to tell; it takes 3 of each"
    assert [len(row.seeds) for row in seqyard.compare([good[0], good[0], good[1]]).runs] == [2, 1]
    assert [len(row.seeds) for row in seqyard.compare(good[:2]).runs] == [1, 1]


@pytest.mark.eager
def test_evaluate_gives_an_interval_near_the_binomial_one(tickets):
    values = tickets[1].evaluate()
    share, size = values["accuracy"], values["examples"]
    reach = 1.96 * np.sqrt(share * (1 - share) / size)
    assert values["accuracy_interval"] == pytest.approx([share - reach, share + reach], abs=0.25 * reach)


@pytest.mark.eager
def test_figures_that_mean_different_things_are_refused():
    corpus = write_corpus("corpus")
    options = {"data": corpus, "steps": 1, "quiet": True}
    words, letters = (
        seqyard.train("text", overrides={**TINY_LM, "params.unit": unit}, **options)
        for unit in ("word", "char")
    )
    with pytest.raises(InputError, match=r"the perplexity of .* have different tokens"):
        seqyard.compare([words, letters])
    with pytest.raises(InputError, match="have different vocabularies"):
        seqyard.ensemble([words, letters], "both")
    with pytest.raises(InputError, match="one is for stream, and the other for tag"):
        seqyard.compare([words, STORED / "format-2/tagger"])
    with pytest.raises(InputError, match="have different examples"):
        seqyard.compare([STORED / "format-1/columns", STORED / "format-2/column_transformer"])
    assert not Path("both").exists()


def test_an_ensemble_has_the_mean_probability_and_stands_alone(tickets):
    members = [shutil.copytree(run.path, run.path.name) for run in tickets]
    said = invoked("ensemble", *members, "--run", "both", "--json")
    for member in members:
        shutil.rmtree(member)
    both, line = seqyard.load(Path("both").rename("moved")), ["my parcel is late"]

    def chances(run):
        (found,) = run.answers(line, nbest=4)
        return np.array([one.details["probability"] for one in sorted(found, key=lambda one: one.text)])

    mean = np.mean(list(map(chances, tickets)), axis=0)
    assert np.log(chances(both)) == pytest.approx(
        log_softmax(np.log(mean) / float(both.model.temperature)), abs=1e-4
    )
    assert both.evaluate()["accuracy"] == json.loads(said.stdout)["accuracy"]
    assert chances(seqyard.load(both.export("out", "onnx").path)) == pytest.approx(chances(both), abs=1e-4)
    assert json.loads(invoked("runs", ".", "--json").stdout)[0]["state"] == "finished"
    with pytest.raises(InputError, match="an ensemble cannot be trained"):
        seqyard.train(run="moved", resume=True)


@pytest.mark.slow
@pytest.mark.eager
def test_an_ensemble_of_unlike_models_searches_with_their_mean():
    pairs = write_pairs("pairs.tsv", reversals(60))
    small = {"name": "transformer", "units": 16, "feed_forward": 16, "encoder_layers": 1, "decoder_layers": 1}
    members = [
        seqyard.train("pairs", data=pairs, steps=20, overrides=overrides, quiet=True)
        for overrides in (TINY_PAIRS, {**CURVES, "model": small})
    ]
    both = seqyard.ensemble(members, "both")
    ((best, *_),) = both.answers(["abc"])
    batch = both.preprocessor.corpus([("abc", best.text)]).batch(np.arange(1))
    shares = np.mean([np.exp(log_softmax(outputs_of(run.model, batch)[0, :, 0])) for run in members], axis=0)
    labels = batch.labels.ravel()
    assert best.log_probability == pytest.approx(
        np.log(shares[np.arange(len(labels)), labels]).sum(), abs=1e-3
    )


@pytest.mark.parametrize(
    "name",
    ["format-2/forecaster", "format-2/lstm_lm", slow("format-1/pointer")]
    + [slow(f"format-2/{name}") for name in ("act", "bert", "column_transformer", "gpt2", "t5", "tagger")],
)
@pytest.mark.eager
def test_an_ensemble_of_twins_answers_as_one_of_them(name):
    folder = shutil.copytree(STORED / name, "run")
    lines = json.loads(Path(folder, "answers.json").read_text("utf-8"))["lines"]
    if "lm" in name or "gpt2" in name:  # Their files are gone, and a refitted run needs none.
        config = Path(folder, "config.yaml")
        config.write_text(config.read_text().replace("training:\n", "training:\n  refit: true\n"))
    run, both = seqyard.load(folder), seqyard.load(seqyard.ensemble([folder, folder], "both").path)
    assert both.predict(lines) == run.predict(lines)
    if run.generates:
        assert both.score(lines) == pytest.approx(run.score(lines), rel=1e-4)
    else:
        assert both.evaluate()["loss"] == pytest.approx(run.evaluate()["loss"], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["format-2/tagger", "format-2/t5", "format-1/pointer", "format-2/forecaster"]
)
def test_an_ensemble_is_exported(name):
    both = seqyard.ensemble([STORED / name, with_noise(STORED / name, "other")], "both")
    assert both.export("out", "onnx").check.share == 1
    assert (both.export("out").path / "model.keras").exists()


@pytest.mark.parametrize("has_own_file", [True, slow(False)])
@pytest.mark.eager
def test_a_refit_trains_on_every_example_and_has_no_figure(has_own_file):
    pairs = reversals(60)
    write_pairs("data/train.tsv", pairs[:50] if has_own_file else pairs)
    if has_own_file:
        write_pairs("data/valid.tsv", pairs[50:])
    write_pairs("data/test.tsv", [("abcdea", "A E D C B A")])
    settings = [f"--set={key}={value}" for key, value in TINY_PAIRS.items()]
    said = invoked("train", "--task=pairs", "--data=data", "--steps=3", "--refit", *settings)
    assert "60 for training" in said.stderr
    assert "warning" not in said.stderr
    assert "no validation figure of its own" in said.stdout
    run = seqyard.load("runs/pairs")
    assert (run.step, run.evaluate("test")["examples"]) == (3, 1)
    with pytest.raises(InputError, match="has no validation figure"):
        run.evaluate()
    assert [(one["state"], one["best"]) for one in json.loads(invoked("runs", "--json").stdout)] == [
        ("refitted", None)
    ]


def test_minutes_become_steps_that_repeat_exactly(monkeypatch):
    """By a clock on which a step takes a second, and nothing else takes any time."""
    write("plugins/parity.py", PARITY)
    now, step = [0.0], budget.TrainStep.__call__

    def slowly(*arguments, **options):
        now[0] += 1
        return step(*arguments, **options)

    clock = type("Clock", (), {"monotonic": lambda: now[0]})
    with monkeypatch.context() as patch:
        patch.setattr(budget.TrainStep, "__call__", slowly)
        for module in ("seqyard.training.budget", "seqyard.api.train", "seqyard.training.job"):
            patch.setattr(f"{module}.time", clock)
        timed = seqyard.train("parity", minutes=1, overrides=TINY, quiet=True)
        assert 48 < now[0] <= 60
        with pytest.raises(InputError, match="leaves no time"):
            seqyard.train("parity", minutes=0.05, overrides=TINY, quiet=True)
    again = seqyard.train(config=timed.path / "config.yaml", quiet=True)
    assert outcome(again.path) == outcome(timed.path)
    resumed = seqyard.train("parity", run=timed.path, minutes=9, resume=True, quiet=True)
    assert resumed.settings.training.steps == timed.settings.training.steps


def test_members_whose_params_change_their_inputs_are_refused():
    shutil.copytree(STORED / "format-2/column_transformer", "other")
    config, manifest = Path("other/config.yaml"), Path("other/run.json")
    config.write_text(config.read_text().replace("digit_order: lsb", "digit_order: msb"))
    values = json.loads(manifest.read_text())
    values["data"]["valid"]["sha256"] = "of the reversed digits"
    manifest.write_text(json.dumps(values))
    with pytest.raises(InputError, match=r"differ in params\.digit_order and in their validation data"):
        seqyard.ensemble([STORED / "format-2/column_transformer", "other"], "both")
