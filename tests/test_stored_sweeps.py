"""Sweeps that version 0.1 stored after the first of two trials, with their configs. Never regenerate them."""

import shutil
from pathlib import Path

import pytest

import seqyard
from seqyard.runs.settings import with_defaults_of
from seqyard.runs.stored import StoredRun
from support import CHECKPOINTS, CURVES, EXAMPLE_DATA, ROOT, killed_at, logged, write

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


@pytest.mark.parametrize(
    ("name", "checkpoint", "loss"),
    [("text", "gpt2", 5.789143), ("tuned", None, 5.720375), ("classify", "bert", 1.602155)],
)
def test_a_stored_sweep_of_a_pretrained_model_goes_on_as_its_release_would(
    name, checkpoint, loss, monkeypatch
):
    """Each `loss` is what version 0.1 gave for the second trial."""
    # A new run would get adapters.
    monkeypatch.setattr("seqyard.models.pretrained.base._ADAPTED_ON_A_CPU", 0)
    shutil.copytree(STORED.with_name("pretrained"), "old")
    task = "classify" if name == "classify" else "text"
    found = seqyard.sweep(
        task,
        data=EXAMPLE_DATA.get(task) or write("book.txt", "My card is late.\nI fly to Oslo.\n" * 20),
        pretrained=checkpoint and shutil.copytree(CHECKPOINTS / checkpoint, f"tiny-{checkpoint}"),
        run=f"old/{name}",
        vary="model.dropout=0,0.2",
        steps=2,
        overrides=["board.show=nothing", *["training.init_from=old/text/trial-0"] * (name == "tuned")],
        quiet=True,
    )
    then, now = (StoredRun(f"old/{name}/trial-{number}").settings for number in (0, 1))
    assert [trial.state for trial in found.trials] == ["finished"] * 2
    assert now.optimizer == then.optimizer and not now.model["lora_rank"]
    assert logged(f"old/{name}/trial-1", "valid")[-1]["loss"] == pytest.approx(loss, rel=1e-5)


def test_a_killed_trial_that_chose_no_adapters_resumes():
    book, overrides = write("book.txt", "I fly to Oslo.\n" * 40), {"model.frozen_layers": 1, **CURVES}
    options = {"data": book, "pretrained": CHECKPOINTS / "gpt2", "vary": "model.dropout=0", "steps": 2}
    with killed_at(2):
        seqyard.sweep("text", run="sweep", overrides=overrides, quiet=True, **options)
    (trial,) = seqyard.sweep("text", run="sweep", overrides=overrides, quiet=True, **options).trials
    assert trial.state == "finished"


@pytest.mark.parametrize("given", [{"optimizer.learning_rate": 0.5}, {"params.group_copies": False}])
def test_a_setting_that_was_given_is_not_taken_for_an_earlier_default(given):
    options = {
        "data": EXAMPLE_DATA["classify"],
        "pretrained": CHECKPOINTS / "bert",
        "steps": 1,
        "run": "sweep",
    }
    options |= {"vary": "model.dropout=0,0.1", "trials": 1, "quiet": True}
    overrides = {"model.frozen_layers": 1, **CURVES}
    first = seqyard.sweep("classify", overrides=overrides | given, **options)
    with pytest.raises(seqyard.InputError, match=f"holds another sweep: {next(iter(given))} is"):
        seqyard.sweep("classify", overrides=overrides, **options)
    assert seqyard.sweep("classify", overrides=overrides | given, **options) == first


def test_a_forecast_sweep_keeps_the_version_of_its_first_trial():
    first = StoredRun(ROOT / "tests/forecasts/version-2")
    assert with_defaults_of(first, None)[0]["params"]["version"] == 2
    assert with_defaults_of(StoredRun(ROOT / "tests/forecasts/version-3"), None) == (None, {})
