"""What is installed works away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from support import ROOT, cli


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments), "--no-deps"], check=True)


@pytest.fixture
def source():
    """A copy of the sources, so that a build leaves nothing in the checkout."""
    for name in ("app", "plugins", "configs"):
        shutil.copytree(ROOT / name, f"source/{name}", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, "source")
    return Path("source").resolve()


def assert_trains_from(site, task, model):
    options = {"env": {**os.environ, "PYTHONPATH": str(Path(site).resolve())}}
    assert f"{site}/seqyard/plugins/{task}.py" in cli("tasks", **options).stdout
    done = cli(
        "train",
        "--task",
        task,
        "--steps",
        3,
        "--set",
        "training.eval_examples=9",
        "--set",
        "board.show=nothing",
        "--json",
        **options,
    )
    assert json.loads(done.stdout)["examples"] == 9
    assert f"with the model {model}" in done.stderr


@pytest.mark.slow
def test_a_wheel_holds_every_source_file_under_one_name_and_trains(source):
    wanted = {f"seqyard/{path.relative_to(source)}" for path in source.glob("*/*.*")}
    wanted |= {str(path.relative_to(source / "app")) for path in source.glob("app/**/*.*")}
    pip("wheel", source, "--wheel-dir", "dist")
    wheel = next(Path("dist").iterdir())
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == wanted
    pip("install", wheel, "--target", "site")
    assert_trains_from("site", "addition", "columns")


@pytest.mark.slow
def test_an_install_from_git_trains(source):
    for command in ("init -q", "add -A", "-c user.name=test -c user.email=test@example.com commit -qm test"):
        subprocess.run(["git", *command.split()], cwd=source, check=True)
    pip("install", f"git+{source.as_uri()}", "--target", "site")
    assert_trains_from("site", "sort", "pointer")


def test_every_dependency_is_pinned_within_its_range():
    lines = (ROOT / "requirements.txt").read_text().lower().splitlines()
    listed = [Requirement(line) for line in lines if not line.startswith("#")]
    pins = {pin.name: str(pin.specifier)[2:] for pin in listed if not pin.marker or pin.marker.evaluate()}
    for text in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]:
        assert pins[Requirement(text).name] in Requirement(text).specifier


def test_every_package_is_listed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(file.parent.relative_to(ROOT / "app").parts) for file in ROOT.glob("app/**/*.py")}
    assert set(listed) == {*found, "seqyard.configs", "seqyard.plugins"}
