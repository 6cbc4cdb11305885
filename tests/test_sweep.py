"""`seqyard sweep`, and what `seqyard runs` makes of its runs."""

import json
import statistics
from pathlib import Path

import pytest

import seqyard
from forked import Forked
from invoked import invoked
from seqyard import InputError
from seqyard.experiments.listing import list_runs
from seqyard.experiments.search_space import Range, Space
from seqyard.experiments.study import Study
from support import CURVES, EXAMPLE_DATA, killed_at, logged, outcome, write

pytestmark = pytest.mark.eager
TASK = """
    import keras
    from seqyard import register, register_model

    @register("same")
    def input_fn(data_sources, params, training):
        def next_batch(rng):
            ids = rng.integers(0, 4, (params.batch_size, 3))
            return {"inputs": ids}, ids
        return next_batch

    @register_model("table", settings={"share": 0.5})
    def table(shapes, settings):
        return keras.layers.Embedding(shapes.tokens, shapes.classes)
"""
SETTINGS = {
    **CURVES,
    "model.name": "table",
    "training.eval_examples": 20,
    "training.eval_every": 2,
    "training.best_metric": "loss",
}
OPTIONS = {"run": "tries", "steps": 8, "overrides": SETTINGS, "quiet": True}
FLAGS = ["sweep", "--task=same", "--run=tries", "--steps=8", *(f"--set={k}={v}" for k, v in SETTINGS.items())]
RATE = "optimizer.learning_rate"


@pytest.fixture(autouse=True)
def task(isolated):
    write("plugins/same.py", TASK)


def test_a_grid_is_ranked_and_pruned_and_survives_a_divergence_and_repeats_its_winner():
    found = json.loads(invoked(*FLAGS, "--vary", f"{RATE}=0.01,3e38,0.3,0.1,1e-6", "--json").stdout)
    assert [(trial["settings"][RATE], trial["state"]) for trial in found["trials"]] == [
        (0.3, "finished"),
        (0.1, "finished"),
        (0.01, "finished"),
        (1e-6, "pruned"),
        (3e38, "diverged"),
    ]
    best, *_, pruned, _ = found["trials"]
    assert best["value"] == min(record["loss"] for record in logged(found["best_run"], "valid"))
    assert seqyard.load(pruned["runs"][0]).step == 4
    assert outcome(seqyard.train(config=found["config"], quiet=True).path) == outcome(found["best_run"])
    assert len(list(Path("tries").glob("trial-*/tensorboard/summary/events*"))) == 5

    assert [run.run for run in list_runs(Path("tries"), sort="best")][:2] == [
        "tries/trial-2",
        "tries/trial-3",
    ]
    chosen = list_runs(Path("tries"), [f"{RATE}<0.2", "state=fin*"], f"-{RATE}")
    assert [run.run for run in chosen] == ["tries/trial-3", "tries/trial-0"]
    with pytest.raises(InputError, match="Did you mean 'loss'"):
        invoked("runs", "tries", "--sort", "los")
    with pytest.raises(InputError, match="holds another sweep: --vary"):
        invoked(*FLAGS, "--vary", f"{RATE}=0.01,0.3")


def test_seeds_and_a_killed_search_that_resumes():
    options = {**OPTIONS, "vary": {RATE: (0.01, 0.5), "model.share": (0, 1)}, "seeds": 2, "trials": 2}
    with killed_at(5):
        seqyard.sweep("same", **options)
    started = seqyard.load("tries/trial-0-seed-0")
    found = seqyard.sweep("same", **options)
    first, second = sorted(found.trials, key=lambda trial: trial.number)
    assert first.settings[RATE] == started.settings.optimizer.learning_rate != second.settings[RATE]
    assert all(0.01 <= t.settings[RATE] <= 0.5 and 0 < t.settings["model.share"] < 1 for t in found.trials)
    losses = [min(record["loss"] for record in logged(run, "valid")) for run in first.runs]
    assert (first.value, first.spread) == pytest.approx((statistics.fmean(losses), statistics.stdev(losses)))
    assert first.spread > 0

    grouped = list_runs(Path("tries"), group_seeds=True)[0]
    assert (grouped.run, grouped.seeds, grouped.best) == ("tries/trial-0-seed-*", [0, 1], first.value)
    row = invoked("runs", "tries", "--group-seeds", "--metric", "token_accuracy").stdout.splitlines()[1]
    assert f"loss {first.value:.4g} ± {first.spread:.4g}  {grouped.metrics['token_accuracy']:.2%}" in row


@pytest.mark.slow
def test_two_processes_share_one():
    both = [Forked(*FLAGS, "--no-prune", "--vary", f"{RATE}=0.1,0.2,0.3,0.4") for _ in range(2)]
    said = [
        line.split()[1] for one in both for line in one.ended(0).stderr.splitlines() if "finished" in line
    ]
    assert sorted(said) == ["0", "1", "2", "3"]
    assert (
        "optimizer.learning_rate=0.4"
        in invoked(*FLAGS, "--vary", f"{RATE}=0.1,0.2,0.3,0.4").stdout.splitlines()[2]
    )


@pytest.mark.slow
def test_the_default_space_starts_as_given_and_the_test_split_is_never_read():
    damaged = write("test.csv", '"')
    data = [f"train={EXAMPLE_DATA['classify']}", f"test={damaged}"]  # Reading it would warn, and so fail.
    overrides = {**CURVES, "model.dropout": 0.25}
    found = seqyard.sweep(
        "classify", data=data, run="tries", steps=2, trials=2, overrides=overrides, quiet=True
    )
    given, tried = sorted(found.trials, key=lambda trial: trial.number)
    assert (given.settings, tried.state) == ({}, "finished")
    assert set(tried.settings) == {RATE, "model.word_dropout", "model.units", "training.label_smoothing"}


def test_a_slip_costs_no_trial_and_other_validation_data_is_not_ranked():
    for vary, cause in (("optimizer.learning_rat=1,2", "learning_rate"), ("model.shar=1,2", "share")):
        with pytest.raises(InputError, match=cause):
            seqyard.sweep("same", vary=vary, **OPTIONS)
    found = seqyard.sweep("same", vary="training.eval_examples=20,30", **OPTIONS)
    assert [trial.state for trial in found.trials] == ["finished", "failed"]
    assert "do not compare" in found.trials[1].error


def test_the_forms_of_vary():
    assert Space.of(["a=1..8", "b=1e-4..0.1", "c=x, 'y,z',[1,2]", "d=../one,../two"]) == {
        "a": Range(1, 8, True),
        "b": Range(1e-4, 0.1, False),
        "c": ["x", "'y,z'", "[1,2]"],
        "d": ["../one", "../two"],
    }
    for text in ("a", "a=", "a=3..1", "training.seed=1,2"):
        with pytest.raises(InputError, match="vary="):
            Space.of([text])


def test_a_half_written_line_and_a_leftover_lock_do_not_stop_a_sweep(monkeypatch):
    def finish(count):
        study = Study(Path("tries"), {}, seed=0, prunes=False)
        for trial in study.claims(count):
            study.tell(trial, "finished", trial.number / 2)
        return [trial.value for trial in study.trials]

    finish(2)
    journal = Path("tries/sweep.log")
    journal.write_bytes(journal.read_bytes()[:-9])  # In the midst of the second trial's result
    write("tries/sweep.log.lock", "")
    monkeypatch.setattr("time.sleep", None)  # Nothing waits.
    assert finish(3) == finish(3) == [0, 0.5, 1]
    journal.write_bytes(b"{\n" + journal.read_bytes())
    with pytest.raises(InputError, match=r"sweep.log is damaged"):
        finish(3)
