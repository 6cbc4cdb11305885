"""A sweep that version 0.1 stored after the first of two trials, with its config. Never regenerate them."""

import shutil
from pathlib import Path

import pytest

import seqyard
from seqyard.runs.settings import with_defaults_of
from seqyard.runs.stored import StoredRun
from support import CURVES, EXAMPLE_DATA, ROOT, logged

pytestmark = pytest.mark.eager
STORED = ROOT / "tests/sweeps/sort"


def test_a_stored_sweep_keeps_its_trial_and_goes_on():
    found = seqyard.sweep(
        "sort",
        run=shutil.copytree(STORED, "sweep"),
        vary="optimizer.learning_rate=0.01,0.1",
        steps=2,
        overrides=["model.units=4", "training.eval_examples=20", "board.show=nothing"],
        quiet=True,
    )
    then, now = sorted(found.trials, key=lambda trial: trial.number)
    assert (then.state, now.state) == ("finished", "finished")
    assert then.value == logged(STORED / "trial-0", "valid")[-1][found.metric]
    assert now.settings == {"optimizer.learning_rate": 0.1}
    assert logged(then.runs[0], "train") == logged(STORED / "trial-0", "train")
    assert seqyard.train(run=then.runs[0], steps=3, resume=True, quiet=True).metrics["step"] == 3


def test_a_stored_config_repeats_its_run():
    run = seqyard.train(config=STORED / "best.yaml", quiet=True)
    assert run.metrics["loss"] == pytest.approx(logged(STORED / "trial-0", "valid")[-1]["loss"], rel=1e-4)


def test_new_trials_keep_a_default_that_has_changed_since_the_first():
    options = {"data": EXAMPLE_DATA["classify"], "steps": 1, "vary": "model.units=4,8", "quiet": True}
    first = seqyard.sweep("classify", run="sweep", trials=1, overrides=CURVES, **options).best_run
    config = Path(first, "config.yaml")
    config.write_text(config.read_text().replace("  group_copies: true\n", ""))
    seqyard.sweep("classify", run="sweep", overrides=CURVES, **options)
    assert "group_copies: false" in Path("sweep/trial-1/config.yaml").read_text()


def test_a_stored_forecast_sweep_and_its_config_keep_their_defaults():
    first = shutil.copytree(STORED.with_name("forecast"), "sweep") + "/trial-0"
    options = {"data": f"{first}/data/train.jsonl", "quiet": True}
    overrides = ["model.units=4", "board.show=nothing"]
    found = seqyard.sweep(
        "forecast", run="sweep", vary="model.dropout=0,0.1", steps=2, overrides=overrides, **options
    )
    losses = [trial.value for trial in sorted(found.trials, key=lambda trial: trial.number)]
    assert losses == pytest.approx([0.0901435, 0.0901451], rel=1e-5)  # Version 0.1 gave both.
    assert seqyard.train(config=f"{first}/config.yaml", **options).metrics["loss"] == pytest.approx(
        losses[0], rel=1e-5
    )


def test_a_forecast_sweep_keeps_the_version_of_its_first_trial():
    first = StoredRun(ROOT / "tests/forecasts/version-2")
    assert with_defaults_of(first, None)[0]["params"]["version"] == 2
    assert with_defaults_of(StoredRun(ROOT / "tests/forecasts/version-3"), None) == (None, {})
