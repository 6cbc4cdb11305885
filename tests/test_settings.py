from pathlib import Path

import pytest

import seqyard
from seqyard import InputError
from seqyard.api.settings import resolve_settings
from seqyard.config.layers import shipped_recipes
from seqyard.config.yaml_text import dump_yaml, parse_yaml
from seqyard.models.building import resolve_model
from seqyard.plugin.discovery import discover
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
    params = task.make_params(settings.params, 1).model_dump()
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
