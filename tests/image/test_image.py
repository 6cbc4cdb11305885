"""Builds the Dockerfile and uses the image as the docs say to. `make test-image` runs it."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from engines import run
from support import PARITY, write

pytestmark = pytest.mark.parametrize("engine", ["cpu", "gpu"], indirect=True)


def folder_of_a_user(name):
    """A host folder with its owner's id, which has no entry in the image's /etc/passwd."""
    Path(name).mkdir()
    if os.geteuid() == 0:
        os.chown(name, 4321, 4321)
    return Path(name).stat().st_uid


def test_addition_is_learnt_with_no_volume(engine):
    done = run(engine, "train", "--task", "addition", "--json")
    assert json.loads(done.stdout)["sequence_error"] == 0
    assert "on the CPU" in done.stderr.splitlines()[0]
    assert "warning" not in done.stderr.lower()


def test_it_runs_as_no_root_and_holds_no_compiler(engine):
    script = "id -u; for name in cc gcc g++ clang make; do command -v $name; done; true"
    assert run(engine, "-c", script, program="sh").stdout == "1000\n"


def test_a_missing_gpu_is_explained(engine):
    done = run(engine, "train", "--task", "addition", "--require-gpu", status=2)
    assert {"cpu": "VARIANT=gpu", "gpu": "--gpus all"}[engine.variant] in done.stderr


def test_a_plugin_file_trains_into_a_host_folder_and_a_stop_saves_it(engine):
    user = folder_of_a_user("runs")
    plugin = write("mine.py", PARITY.replace('"parity"', '"mine"'))
    options = {"user": user, "volumes": {"runs": "/workspace/runs", plugin: "/workspace/plugins/mine.py"}}
    arguments = ["train", "--task=mine", "--steps=99999", "--set=training.checkpoint_every=99999"]
    command = engine.command(*arguments, "--set=training.eval_every=99999", **options)
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        log = Path("runs/mine/metrics.jsonl")
        while process.poll() is None and not (log.exists() and '"step": 1000' in log.read_text()):
            time.sleep(0.2)
        engine.stop(process)
        said = process.communicate(timeout=60)[1]
    assert process.returncode == 143, said
    step = json.loads(Path("runs/mine/checkpoints/index.json").read_text())["latest"]
    assert f"stopped at step {step} and saved" in said
    assert {path.stat().st_uid for path in Path("runs").rglob("*")} == {user}
    assert run(engine, "predict", "runs/mine", stdin="1 1 0 1\n", **options).stdout == "1 0 0 1\n"


def test_a_whole_project_folder_with_its_data(engine):
    user = folder_of_a_user("project")
    write("project/data/book.txt", "the cat sits on the mat\n" * 200)
    options = {"user": user, "volumes": {"project": "/workspace"}}
    done = run(engine, "train", "--task=text", "--data=data/book.txt", "--steps=3", **options)
    assert "warning" not in done.stderr.lower()
    assert Path("project/runs/text/checkpoints/step-3.weights.h5").is_file()


def test_every_cuda_library_that_tensorflow_opens_resolves(engine):
    if engine.variant != "gpu":
        pytest.skip("only the GPU variant holds CUDA")
    script = Path(__file__).with_name("cuda_libraries.py").read_text()
    found = json.loads(run(engine, "-", stdin=script, program="python").stdout)
    print(json.dumps(found, indent=1))
    assert {name for name, path in found.items() if not path.startswith("/opt/venv/")} == {"libcuda.so.1"}
    assert {"libcudnn.so.9", "libcublas.so.12", "libnccl.so.2", "ptxas", "libdevice"} <= set(found)
