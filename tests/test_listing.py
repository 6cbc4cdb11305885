"""`seqyard runs`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import seqyard
from invoked import invoked
from seqyard import CheckFailed
from seqyard.experiments.listing import list_runs
from seqyard.models.building import build_model
from seqyard.runs.folder import RunFolder
from seqyard.runs.stored import StoredRun
from support import PARITY, ROOT, TINY, cli, files_in, write


@pytest.mark.eager
def test_each_state_with_its_best_and_the_settings_that_differ():
    write("plugins/parity.py", PARITY)
    common = {**TINY, "training.eval_every": 2, "board.show": "nothing"}
    done = seqyard.train("parity", steps=4, overrides=common, quiet=True)
    still = {"training.patience": 1, "optimizer.learning_rate": 1e-30}
    seqyard.train("parity", steps=9, overrides={**common, **still}, quiet=True)
    with pytest.raises(CheckFailed):
        seqyard.train("parity", steps=4, overrides={**common, "optimizer.learning_rate": 1e38}, quiet=True)
    for name in ("parity-10", "parity-11", "parity-12"):
        config = Path(shutil.copytree(done.path, f"runs/{name}"), "config.yaml")
        config.write_text(config.read_text().replace("steps: 4", "steps: 8"))
    write("runs/parity-12/run.json", "{")
    shutil.copytree(ROOT / "tests/runs/format-1/pointer", "runs/older/sort")
    (trainer := RunFolder(Path("runs/parity-11"))).lock()
    before = files_in("runs")

    found = json.loads(invoked("runs", "--json").stdout)
    table = invoked("runs").stdout.splitlines()
    trainer.unlock()
    assert files_in("runs") == before
    assert [(run["run"][5:], run["state"], run["step"]) for run in found[1:]] == [
        ("parity", "finished", 4),
        ("parity-2", "stopped early", 4),
        ("parity-3", "failed", 0),
        ("parity-10", "stopped", 4),
        ("parity-11", "training", 4),
        ("parity-12", "unreadable", None),
    ]
    assert (found[0]["task"], found[0]["state"], found[0]["settings"]) == ("sort", "finished", {})
    assert (found[1]["best"], found[1]["best_step"]) == (done.metrics["sequence_error"], done.step)
    assert found[2]["settings"] == {**still, "training.steps": 9}
    assert table[2].split()[:7] == [
        "runs/parity",
        "parity",
        "finished",
        "4",
        f"{done.model.count_params():,}",
        "sequence_error",
        f"{found[1]['best']:.2%}",
    ]
    assert "4/9" in table[3] and "training.patience=1" in table[3] and "run.json" in table[-1]


def test_stored_runs_list_their_weights():
    listed = {Path(run.run).name: run.weights for run in list_runs(ROOT / "tests/runs/format-2")}
    for name in ("act", "forecaster", "gpt2", "lstm_lm", "tagger"):
        run = StoredRun(ROOT / "tests/runs/format-2" / name)
        assert listed[name] == build_model(run.settings.model, run.manifest.shapes).count_params()
    assert list_runs(ROOT / "tests/runs", ["weights>0"]) == list_runs(ROOT / "tests/runs")


def test_it_needs_no_engine_and_explains_a_missing_folder():
    assert "there is no folder runs" in cli("runs", status=2).stderr
    code = "import sys; from seqyard.cli.listings import run_table; sys.exit('keras' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
