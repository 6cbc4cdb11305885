from pathlib import Path

import pytest

import seqyard
from seqyard import InputError
from seqyard.config.layers import shipped_recipes
from seqyard.config.yaml_text import dump_yaml, parse_yaml
from seqyard.models.building import resolve_model
from seqyard.plugin.discovery import discover
from seqyard.plugin.task import TASKS
from seqyard.runs.settings import open_data, resolve_settings
from seqyard.templates import template
from seqyard.training.plan import planned
from support import PARITY, write


def test_later_layers_win():
    config = write("c.yaml", "task: sort\nparams:\ntraining: {steps: 1, seed: 1, log_every: 1}\n")
    _, settings = resolve_settings(
        config, ["training.steps=2", "training.seed=2"], {"training.steps": 3, "data": []}
    )
    training = settings.training
    assert (training.steps, training.seed, training.log_every) == (3, 2, 1)
    assert (settings.model["name"], training.jit) == ("pointer", False)


def test_another_model_drops_the_recipes_options():
    assert resolve_settings("addition", ["model.name=rnn", "model.layers=2"], {})[1].model == {
        "name": "rnn",
        "layers": 2,
    }
    assert resolve_settings("addition", ["model.name=columns"], {})[1].model["column_width"] == 10


def test_a_recipe_beside_the_plugin_folder_is_its_default():
    write("elsewhere/plugins/parity.py", PARITY)
    write("elsewhere/configs/parity.yaml", "training: {steps: 17}")
    discover("elsewhere/plugins")
    assert resolve_settings(None, (), {"task": "parity"})[1].training.steps == 17


@pytest.mark.parametrize("name", shipped_recipes())
def test_shipped_recipes_are_valid(name):
    task, settings = resolve_settings(name, (), {})
    params = task.make_params(settings.params, 1).model_dump(mode="json")
    assert settings.params.items() <= params.items()
    assert settings.model.items() <= resolve_model(settings.model).items()


def test_yaml_reads_as_people_mean_it_and_round_trips():
    values = parse_yaml(
        "\ufeffa: 1e-3\r\nb: no\r\nc: true\r\nd: '1e-3'\r\ne: 2026-01-02\r\nf: 2E5".encode(), "text"
    )
    assert values == {"a": 0.001, "b": "no", "c": True, "d": "1e-3", "e": "2026-01-02", "f": 200000}
    assert parse_yaml(dump_yaml(values), "dumped") == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("training: {stesp: 1}", "unknown setting 'training.stesp'. Did you mean 'steps'?"),
        ("trainng: {steps: 1}", "unknown setting 'trainng'. Did you mean 'training'?"),
        ("training: {learning_rate: 1}", "Did you mean 'optimizer.learning_rate'?"),
        ("params: {max_lenght: 1}", "unknown setting 'params.max_lenght'. Did you mean 'max_length'?"),
        ("params: {batch_size: 1}", "Did you mean 'training.batch_size'?"),
        ("model: {unit: 1}", "unknown setting 'model.unit'. Did you mean 'units'?"),
        ("model: {name: pointr}", "unknown model 'pointr'. Did you mean 'pointer'?"),
        ("model: rnn", "model: should be a section"),
        ("model: {units: -4}", "model.units: should be greater than 0; found -4."),
        ("training: {steps: many}", "training.steps: should be a valid integer"),
        ("training: {steps: true}", "training.steps: should be a number; found true."),
        ("optimizer: {learning_rate: .nan}", "optimizer.learning_rate: should be a finite number"),
        ("training: {epochs: 2}", "the task 'sort' has no epochs"),
        ("training: {best_metric: bleu}", "the task has no metric 'bleu'"),
        (
            "model: {name: attention}",
            "not for tasks of the kind 'examples'. These are: act, column_transformer, columns",
        ),
        ("optimizer: {momentum: 0.9}", "momentum has no effect on adamw"),
        ("training:\n  steps: 1\n  steps: 2", "c.yaml, line 3: the key 'steps' is given twice."),
        ("training:\n\tsteps: 1", "c.yaml, line 2: YAML takes spaces here, not tabs."),
        ("- a", "c.yaml should hold 'key: value' lines; found a list."),
        ("a: !!python/object/apply:os.getcwd []", "could not determine a constructor"),
    ],
)
def test_bad_settings_name_their_cause_and_leave_no_folder(text, message):
    with pytest.raises(InputError) as error:
        seqyard.train("sort", config=write("c.yaml", text))
    assert message in str(error.value)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "no task is named"),
        ({"config": "srot"}, "no such file or recipe. Did you mean 'sort'"),
        ({"task": "sort", "overrides": ["steps"]}, "write it as KEY=VALUE"),
        ({"task": "sort", "steps": 0}, "training.steps: should be greater than 0"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        seqyard.train(**arguments)


def test_epochs_replace_an_earlier_layers_steps():
    assert resolve_settings("ptb", ["training.epochs=1"], {})[1].training.steps is None
    assert resolve_settings("ptb", ["training.epochs=1"], {"training.steps": 5})[1].training.steps == 5


TYPED = """
    from typing import Literal
    from seqyard import Params, register

    class Own(Params):
        text: str = ""
        maybe: str | None = "x"
        column: int | str | None = None
        columns: list[str] | str = ""
        size: int | Literal["auto"] = 1

    register("typed", params=Own)(lambda data_sources, params, training: [])
    register("open")(lambda data_sources, params, training: [])
"""


def param(task, setting):
    write("plugins/typed.py", TYPED)
    discover()
    found, settings = resolve_settings(None, [f"params.{setting}", f"task={task}"], {})
    return getattr(found.make_params(settings.params, 1), setting.partition("=")[0])


@pytest.mark.parametrize(
    "typed",
    [
        "*.py",
        "|",
        ">",
        " ",
        "#",
        "a #b",
        "a: b",
        "-",
        "- a",
        "---",
        "[ab]*.txt",
        "{x",
        "&a",
        "!a",
        "%",
        "@",
        "~",
        "'",
        "a=b",
        " a ",
    ],
)
def test_text_is_taken_as_typed(typed):
    for task, key in (("typed", "text"), ("typed", "maybe"), ("typed", "column"), ("open", "any")):
        assert param(task, f"{key}={typed}") == typed


@pytest.mark.parametrize(
    ("task", "setting", "wanted"),
    [
        ("typed", "text=007", "007"),
        ("typed", "text=true", "true"),
        ("typed", "text=[a]", "[a]"),
        ("typed", "text=null", "null"),
        ("typed", "text=", ""),
        ("typed", 'text="\\t"', "\t"),
        ("typed", "maybe=null", None),
        ("typed", "maybe=", None),
        ("typed", "column=2", 2),
        ("typed", "column='2'", "2"),
        ("typed", "column=1.50", "1.50"),
        ("typed", "columns=[a, b]", ["a", "b"]),
        ("typed", "size=7", 7),
        ("open", "any=1e-3", 0.001),
        ("open", "any={a: [1]}", {"a": [1]}),
    ],
)
def test_a_value_has_another_type_only_where_the_setting_takes_it(task, setting, wanted):
    assert repr(param(task, setting)) == repr(wanted)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"column": 1.5}, "params.column: should be a valid integer or a valid string; found 1.5."),
        ({"size": "big"}, "params.size: should be a valid integer or 'auto'; found 'big'."),
        ({"columns": 3}, "params.columns: should be a valid list or a valid string; found 3."),
    ],
)
def test_an_error_names_the_setting_once_and_nothing_within_pydantic(values, message):
    param("typed", "text=")
    with pytest.raises(InputError) as error:
        TASKS.get("typed").make_params(values, 1)
    assert str(error.value) == message


def test_the_docs_own_examples():
    assert resolve_settings(None, ["params.pattern=*.py"], {"task": "text"})[1].params["pattern"] == "*.py"
    assert resolve_settings(None, ["params.separator=|"], {"task": "pairs"})[1].params["separator"] == "|"


@pytest.mark.parametrize(
    ("kind", "metric", "best_is"),
    [
        ("examples", "lambda answer, expected: (answer == expected).mean()", "highest"),
        ("examples", "lambda answer, expected: abs(answer - expected).sum()", "lowest"),
        ("examples", "(lambda answer, expected: answer.mean(), 'highest')", "highest"),
        ("examples", "lambda answer, expected: answer.mean()", None),
        ("examples", "lambda answer, expected: 1", None),
        ("pairs", "lambda answer, expected: answer == expected", "highest"),
        ("pairs", "lambda answer, expected: len(set(answer) ^ set(expected))", "lowest"),
        ("pairs", "lambda answer, expected: len(answer)", None),
    ],
)
def test_a_plugins_metric_says_or_shows_which_way_is_better_or_else_the_user_is_asked(kind, metric, best_is):
    write(
        "plugins/mine.py",
        template(kind, "mine").replace('"mine",', f'"mine", metrics={{"own": {metric}}},'),
    )

    def plan(*more):
        settings, opened = open_data("mine", None, (), ["training.best_metric=own", *more], ())
        return planned(settings, data := opened(), data.prepare()[1]).best_is

    if best_is:
        assert plan() == best_is
    else:
        with pytest.raises(InputError, match=r"is the highest 'own' best.*training\.best_is"):
            plan()
    assert plan("training.best_is=lowest") == "lowest"
