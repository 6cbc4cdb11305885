"""A refitted classifier takes its temperature from a first training that held the validation data out."""

import csv
import shutil
from pathlib import Path

import pytest

import seqyard
from seqyard import InputError
from seqyard.experiments.listing import list_runs
from support import CURVES, EXAMPLE_DATA, eagerly, killed_at, outcome

SETTINGS = {
    **CURVES,
    "model.units": 8,
    "model.embedding": 8,
    "optimizer.learning_rate": 0.05,
    "training.eval_every": 3,
    "training.checkpoint_every": 2,
}
with EXAMPLE_DATA["classify"].open(encoding="utf-8") as file:
    ROWS = list(csv.DictReader(file))
pytestmark = [pytest.mark.eager, pytest.mark.filterwarnings("ignore:.*baseline")]


def train(run, steps=4, refit=True):
    options = {"data": ROWS, "overrides": SETTINGS, "quiet": True, "resume": True}
    return seqyard.train("classify", run=run, steps=steps, refit=refit, **options)


def temperature(run):
    return float(seqyard.load(run, checkpoint="latest").model.temperature)


@pytest.fixture(scope="module")
def refitted(tmp_path_factory):
    with eagerly():
        return train(tmp_path_factory.mktemp("refit") / "run").path


def test_it_has_the_temperature_of_an_ordinary_run_and_so_has_its_ensemble(refitted):
    shutil.copytree(refitted, "runs/moved")
    usual = train("usual", refit=False)
    assert temperature("runs/moved") == temperature("usual") != pytest.approx(1, abs=0.05)
    assert [run.state for run in list_runs(Path("runs"))] == ["refitted"]

    # In place of a temperature, the number of examples that it is fitted on
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "seqyard.kinds.classify.predictor.fitted_temperature", lambda logits, labels: len(labels)
        )
        seqyard.ensemble(["runs/moved", refitted], "both")
    assert temperature("both") == usual.metrics["examples"]
    shutil.rmtree("runs/moved/calibration")
    with pytest.raises(InputError, match="cannot be calibrated"):
        seqyard.ensemble(["runs/moved", refitted], "other")


def test_a_kill_in_either_training_changes_nothing(refitted):
    for step in (3, 1):  # The first training is past step 1 by then, so the second kill is in the refit.
        with killed_at(step):
            train("run")
    assert not Path("run/checkpoints/index.json").exists()
    with killed_at(3):
        train("run")
    train("run")
    assert outcome("run") == outcome(refitted)


def test_more_steps_calibrate_again_unless_an_earlier_release_began_the_refit(refitted):
    for name in ("new", "old"):
        shutil.copytree(refitted, name)
    shutil.rmtree("old/calibration")
    assert train("new", 5).step == train("old", 5).step == 5
    assert temperature("new") == temperature("new/calibration") != temperature(refitted) == temperature("old")


def test_training_reports_the_validation_examples_that_it_has_not_seen():
    data = {"train": ROWS[:200], "valid": ROWS[190:]}
    with pytest.warns(UserWarning, match="in training too"):
        run = seqyard.train("classify", data=data, steps=4, overrides=SETTINGS, quiet=True)
    assert (run.metrics["trained_on"], run.metrics["unseen_metrics"]["examples"]) == (10, 40)
    (text, label), unseen = ROWS[0], ROWS[200:]
    right = [
        answer == row[label]
        for answer, row in zip(run.predict([row[text] for row in unseen]), unseen, strict=True)
    ]
    assert run.metrics["unseen_metrics"]["accuracy"] == pytest.approx(sum(right) / 40)
