"""Damaged files, a full disk, a second trainer and a diverging run lose nothing that was saved."""

import json
import math
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest

import seqyard
from forked import Forked
from seqyard import CheckFailed, InputError
from seqyard.experiments.listing import list_runs
from seqyard.runs.checkpoints import Checkpoints
from seqyard.training.loop import Trainer
from support import (
    ROOT,
    TINY,
    TINY_LM,
    TINY_PAIRS,
    cli,
    eagerly,
    files_in,
    logged,
    outcome,
    reversals,
    write_corpus,
    write_pairs,
)

SHORT = {"params.num_digits": 1, "params.max_difficulty": 2, "training.eval_examples": 32}
EVERY = {"training.checkpoint_every": 4, "training.eval_every": 4, "training.log_every": 4}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Its best checkpoint is that of step 4, and its two newest those of 12 and 16."""
    backwards = {"training.best_metric": "loss", "training.best_is": "highest", "optimizer.name": "sgd"}
    folder = tmp_path_factory.mktemp("whole")
    overrides = TINY | SHORT | EVERY | backwards | {"model.name": "rnn"}
    with eagerly():
        run = seqyard.train("addition", steps=16, run=folder, overrides=overrides, quiet=True)
    assert run.step == 4
    return run


@pytest.fixture
def run(whole):
    return Path(shutil.copytree(whole.path, "run"))


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x80
    path.write_bytes(content)


DAMAGE = {"flipped": flip, "cut": lambda path: path.write_bytes(path.read_bytes()[:100]), "gone": Path.unlink}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_weights_fall_back_with_a_warning(run, damage):
    DAMAGE[damage](run / "checkpoints/step-16.weights.h5")
    with pytest.warns(UserWarning, match=r"step-16\.weights\.h5: it is missing or damaged.*step 12"):
        assert seqyard.load(run, checkpoint="latest").step == 12
    DAMAGE[damage](run / "checkpoints/step-4.weights.h5")
    with pytest.warns(UserWarning, match=r"step-4\.weights\.h5.*step 12"):
        assert seqyard.load(run).step == 12
    DAMAGE[damage](run / "checkpoints/step-12.weights.h5")
    before = files_in(run)
    for use in (lambda: seqyard.load(run), lambda: seqyard.train(run=run, resume=True)):
        with pytest.raises(InputError, match=r"cannot load .*step-16.*step-12"):
            use()
    assert files_in(run) == before


@pytest.mark.parametrize("file", ["step-16.weights.h5", "step-16.state.npz", "step-16.json"])
@pytest.mark.eager
def test_resuming_past_a_damaged_checkpoint_mends_the_run(whole, run, file):
    flip(run / "checkpoints" / file)
    with pytest.warns(UserWarning, match=f"{file}: it is missing or damaged.*step 12"):
        seqyard.train(run=run, resume=True, quiet=True)
    assert outcome(run) == outcome(whole.path)


@pytest.mark.eager
def test_a_run_whose_best_weights_are_lost_chooses_again(run):
    flip(run / "checkpoints/step-4.weights.h5")
    with pytest.warns(UserWarning, match=r"step-4\.weights\.h5|of step 4, are lost"):
        resumed = seqyard.train(run=run, resume=True, quiet=True)
    assert resumed.metrics["best_step"] == resumed.step == 16
    assert resumed.metrics["loss"] == seqyard.load(run).evaluate()["loss"]


@pytest.mark.filterwarnings("error")
def test_a_reader_that_loses_the_race_with_pruning_looks_again(run):
    model, checkpoints = seqyard.load(run).model, Checkpoints(run / "checkpoints")

    class Slow:
        def load_weights(self, path):
            for step in (20, 24) if "16" in path.name else ():
                checkpoints.save(step, model, {}, False)
            model.load_weights(path)

    assert checkpoints.load_weights(Slow(), "latest") == 24
    assert checkpoints.load_weights(model, "best") == 4


@pytest.mark.parametrize("full_at", ["step-16.state.npz", "step-16.weights.h5"])
@pytest.mark.eager
def test_a_full_disk_stops_the_run_and_leaves_its_checkpoint_whole(run, full_at):
    size = (run / "checkpoints" / full_at).stat().st_size * 2 // 3
    before = files_in(run / "checkpoints")
    done = cli(
        *("train", "--run", run, "--resume", "--steps", 30),
        limits={resource.RLIMIT_FSIZE: size},
        status=2,
    )
    assert "error: there is no room to write to run: File too large" in done.stderr.splitlines()[-1]
    assert "The checkpoint of step 16 is untouched" in done.stderr
    assert "Traceback" not in done.stderr
    assert files_in(run / "checkpoints") == before
    assert seqyard.train(run=run, resume=True, quiet=True).metrics["step"] == 30


@pytest.mark.eager
def test_a_run_in_training_can_be_read_but_not_trained(run, recwarn):
    first = Forked("train", "--run", run, "--resume", "--steps", 1000000)
    try:
        first.wait_for("validation")
        with pytest.raises(InputError, match="run is being trained by another process"):
            seqyard.train(run=run, resume=True)
        with pytest.raises(InputError, match=r"already exists\. Add resume=True"):
            seqyard.train("addition", run=run)
        loaded = [seqyard.load(run, checkpoint="latest") for _ in range(3)]
        while loaded[-1].step == loaded[0].step:
            assert first.process.is_alive()
            loaded.append(seqyard.load(run, checkpoint="latest"))
        assert 16 <= loaded[0].step < loaded[-1].step
        assert len(loaded[-1].predict(["1 + 2", "3"])) == 2
        assert not [warning for warning in recwarn if "cannot load" in str(warning.message)]
    finally:
        first.process.terminate()
    first.ended(143)


@pytest.mark.parametrize(("damage", "at", "best"), [("gone", 6, 8), ("flipped", 6, 16)])
@pytest.mark.eager
def test_figures_belong_to_weights_that_the_run_still_has(whole, damage, at, best, monkeypatch):
    train = Trainer._train

    def losing(self, *arguments):
        if self.step == at:
            DAMAGE[damage](Path("run/checkpoints/step-4.weights.h5"))
        return train(self, *arguments)

    monkeypatch.setattr(Trainer, "_train", losing)
    with pytest.warns(UserWarning, match=f"of step 4, are lost. Step {best} takes their place"):
        run = seqyard.train(config=whole.path / "config.yaml", run="run", quiet=True)
    (listed,) = list_runs(Path("run"))
    (wanted,) = (record["loss"] for record in logged(whole.path, "valid") if record["step"] == best)
    assert (run.step, run.metrics["best_step"], listed.best_step, seqyard.load("run").step) == (best,) * 4
    assert run.metrics["loss"] == listed.best == wanted


@pytest.mark.eager
def test_a_changed_vocabulary_is_caught_and_the_data_is_not_needed():
    run = Path(shutil.copytree(ROOT / "tests/runs/format-2/transformer", "moved"))
    then, file = json.loads((run / "answers.json").read_text("utf-8")), run / "vocabulary.json"
    entries = json.loads(file.read_bytes())
    file.write_text(json.dumps(entries, indent=4), newline="\r\n")
    assert seqyard.load(run).predict(then["lines"]) == then["answers"]
    tokens = entries["target"]["tokens"]
    for changed in ([*tokens[:2], *tokens[:1:-1]], [*tokens[:-1], "new"], tokens[:-1]):
        file.write_text(json.dumps({**entries, "target": {**entries["target"], "tokens": changed}}))
        with pytest.raises(InputError, match=r"vocabulary\.json has been changed since training"):
            seqyard.load(run)
    file.write_text(json.dumps(entries))
    flip(run / "subwords.model")
    with pytest.raises(InputError, match=r"subwords\.model has been changed since training"):
        seqyard.load(run)


@pytest.mark.parametrize(
    ("task", "data", "overrides"),
    [
        ("addition", (), TINY),
        ("sort", (), {**TINY, "optimizer.name": "sgd", "optimizer.clip_norm": None}),
        ("ptb", "text", TINY_LM),
        ("pairs", "words.tsv", TINY_PAIRS),
    ],
)
@pytest.mark.slow
def test_a_rate_of_1e9_is_stopped_or_stays_finite(task, data, overrides):
    write_corpus("text")
    write_pairs("words.tsv", reversals(50))
    overrides = {**overrides, "optimizer.learning_rate": 1e9, "training.checkpoint_every": 1}
    try:
        run = seqyard.train(task, data=data, steps=12, run="run", overrides=overrides, quiet=True)
    except CheckFailed as failure:
        assert "a lower optimizer.learning_rate" in str(failure)
    else:
        assert math.isfinite(run.metrics["loss"])
    assert all(
        np.isfinite(weight).all() for weight in seqyard.load("run", checkpoint="latest").model.get_weights()
    )
