"""A plugin takes any built-in name, and a run opens with what it was trained on."""

import json
import shutil
from pathlib import Path

import keras
import pytest

import seqyard
from seqyard import InputError
from seqyard.plugin import discovery, registry
from seqyard.plugin.discovery import discover
from seqyard.plugin.registry import BUILT_IN_TASKS
from seqyard.plugin.task import TASKS
from seqyard.runs.settings import resolve_settings
from support import PARITY, ROOT, TINY, write

pytestmark = pytest.mark.eager
STORED = ROOT / "tests/runs/format-1"
OWN_RNN = """
    import keras
    from seqyard import register_model

    @register_model("rnn", settings={"width": 3})
    def mine(shapes, settings):
        return keras.layers.Embedding(shapes.tokens, shapes.classes)
"""


def named(name):
    return PARITY.replace('"parity"', f'"{name}"')


def model_of(task):
    return resolve_settings(None, (), {"task": task})[1].model["name"]


@pytest.mark.parametrize("name", BUILT_IN_TASKS)
def test_a_users_task_takes_the_name_and_not_the_recipe(name):
    mine = write(f"plugins/{name}_reader.py", named(name))
    shutil.copytree(ROOT / "configs", "configs")  # As in a clone
    discover()
    assert (TASKS.get(name).origin.file, model_of(name)) == (mine.resolve(), "rnn")
    write(f"configs/{name}.yaml", "model: {name: act}")
    assert model_of(name) == "act"


def test_an_edited_copy_is_a_plugin_and_an_unchanged_one_is_the_built_in():
    shutil.copytree(ROOT / "plugins", "plugins")
    discover()
    assert {TASKS.get(name).source for name in BUILT_IN_TASKS} == {"built-in"}
    write("plugins/sort.py", Path("plugins/sort.py").read_text().replace("= 15", "= 9"))
    discover()
    assert (TASKS.get("sort").source, model_of("sort")) == ("plugin", "rnn")
    assert resolve_settings("sort", (), {"task": "sort"})[1].model["name"] == "pointer"
    write("plugins/sort.py", "1 / 0")
    with (
        pytest.warns(UserWarning, match="ZeroDivisionError"),
        pytest.raises(InputError, match="unknown task"),
    ):
        seqyard.train("sort")


def test_a_new_built_in_name_breaks_no_plugin(tmp_path, monkeypatch):
    write("plugins/tag.py", named("tag") + "    WORD = 'mine'\n")
    write("plugins/other.py", named("other") + "    from .tag import WORD\n")
    write("configs/unrelated.yaml", "")
    later = Path(shutil.copytree(ROOT / "plugins", tmp_path / "later"))
    write(later / "tag.py", named("tag"))
    for module in (registry, discovery):
        monkeypatch.setattr(module, "PLUGINS", later)
        monkeypatch.setattr(module, "BUILT_IN_TASKS", (*BUILT_IN_TASKS, "tag"))
    monkeypatch.setattr("seqyard.config.layers.shipped_recipes", lambda: {"tag": ROOT / "configs/sort.yaml"})
    discover()
    assert [entry.source for entry in TASKS.claims("tag")] == ["built-in", "plugin"]
    assert (TASKS.get("tag").origin.file.parent.name, model_of("tag")) == ("plugins", "rnn")
    assert TASKS.get("other").input_fn.__globals__["WORD"] == "mine"
    monkeypatch.undo()
    discover()


def test_a_run_remembers_its_task_and_its_model(capsys):
    write("mine/sort_reader.py", named("sort"))
    write("mine/model.py", OWN_RNN)
    mine = seqyard.train("sort", steps=1, run="a", plugins="mine", overrides={"board.show": "nothing"})
    notices = [line for line in capsys.readouterr().err.splitlines() if "in place of the built-in" in line]
    assert [line.split()[1:3] for line in notices] == [["task", "'sort'"], ["model", "'rnn'"]]
    assert seqyard.load("a", plugins="mine").settings.model == {"name": "rnn", "width": 3}
    mine.model.save("mine.keras")
    assert keras.models.load_model("mine.keras").settings.width == 3
    for plugins, noun in (("mine/model.py", "task"), ("mine/sort_reader.py", "model")):
        for use in (seqyard.load, lambda run, plugins: seqyard.train(run=run, plugins=plugins, resume=True)):
            with pytest.raises(InputError, match=f"trained on another .* than the {noun} of .*`plugins`"):
                use("a", plugins=plugins)

    write("mine/parity_reader.py", PARITY)
    built_in = seqyard.train("parity", steps=1, run="b", overrides=TINY, quiet=True)
    resumed = seqyard.train(run="b", plugins="mine", resume=True, quiet=True)
    assert (resumed.task.source, resumed.settings) == ("built-in", built_in.settings)


@pytest.mark.parametrize("folder", ["pointer", "rnn"])
def test_a_released_run_opens_beside_plugins_that_take_its_names(folder):
    then = json.loads((STORED / folder / "answers.json").read_text("utf-8"))
    for name in ("sort", "text"):
        write(f"plugins/{name}_reader.py", named(name))
    write("plugins/model.py", OWN_RNN)
    run = seqyard.load(STORED / folder)
    assert run.predict(then["lines"]) == then["answers"]
    config = {key: value for key, value in run.model.get_config().items() if key != "source"}
    assert type(seqyard.SequenceModel.from_config(config)) is type(run.model)


def test_a_released_run_of_an_edited_copy_opens_with_that_copy():
    mine = write(
        "plugins/sort.py",
        (ROOT / "plugins/sort.py").read_text().replace('" ".join(words[', '",".join(words['),
    )
    run = seqyard.load(STORED / "pointer")
    assert (run.task.origin.file, run.predict(["2 1"])) == (mine.resolve(), ["1,2"])


def test_a_released_run_of_a_replaceable_task_opens_with_the_users_task():
    file = Path(shutil.copytree(STORED / "pointer", "run"), "run.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"sources": {"task": "replaceable"}}))
    mine = write("plugins/mine.py", (ROOT / "plugins/sort.py").read_text())
    run = seqyard.load("run")
    assert (run.task.origin.file, run.predict(["2 1"])) == (mine.resolve(), ["1 2"])
