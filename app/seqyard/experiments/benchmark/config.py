"""A benchmark's config: a run's settings, with named `tasks` and `models` that each change some of them."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from seqyard.config.layers import Layer, Overrides, config_layer, merge, override_layer
from seqyard.config.schema import Options, Settings
from seqyard.config.validation import validate
from seqyard.errors import InputError, suggest
from seqyard.experiments.search_space import as_texts
from seqyard.runs.settings import Config
from seqyard.spelling import option

Names = str | Iterable[str] | None


class BenchmarkSettings(Options):
    """Beside a run's settings. They may change when a benchmark is resumed."""

    learning_rates: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] | None = None
    harder: dict[str, Any] = Field(default_factory=dict)  # Parameters, over those of the task's `harder`
    harder_examples: PositiveInt | None = None

    @field_validator("learning_rates", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        if isinstance(value, str):
            return value.split(",")
        return [value] if isinstance(value, int | float) else value


_OWN = BenchmarkSettings.model_fields.keys()


class BenchmarkConfig:
    """Later wins: the config's top level, a task's entry, a model's entry, and `--set`.

    Attributes:
        texts: the `--set` of each run.
    """

    def __init__(self, config: Config, overrides: Overrides) -> None:
        self._shared = config_layer(config)
        self._entries = {
            noun: _entries(noun, self._shared.pop(f"{noun}s", None)) for noun in ("task", "model")
        }
        self._task = self._shared.pop("task", None)
        self.texts, own = list[str](), list[str]()
        for text in as_texts(overrides):
            key = text.partition("=")[0].strip()
            if key in ("task", "model.name", "model.mixer"):
                raise InputError(
                    f"{option('overrides', key)} would be the same for all. "
                    f"Name them with {option('tasks')} and {option('models')}."
                )
            text = text.replace("optimizer.learning_rate", "learning_rates")
            is_own = key == "optimizer.learning_rate" or key.split(".")[0] in _OWN
            (own if is_own else self.texts).append(text)
        self._own = override_layer(own)

    def names(self, noun: str, given: Names) -> list[str]:
        """Of the tasks or the models: those that are `given`, or else the config's."""
        listed = given.split(",") if isinstance(given, str) else given or ()
        names = [name.strip() for name in listed if name.strip()] or list(self._entries[noun])
        if not names and noun == "task" and self._task:
            return [str(self._task)]
        if not names:
            raise InputError(
                f"no {noun} is named. Give {option(f'{noun}s', metavar='A,B')}, or a config with `{noun}s:`."
            )
        return list(dict.fromkeys(names))

    def of_task(self, name: str) -> Layer:
        """The settings that all its models share."""
        return merge({"task": name}, self._shared, self._entries["task"].get(name, {}))

    def of_model(self, name: str) -> Layer:
        """An entry's keys are the model's own settings, or whole sections such as `optimizer`."""
        from seqyard.models.building import mixers, models

        entry = self._entries["model"].get(name, {})
        if common := entry.keys() & {"task", "data", "harder", "harder_examples"}:
            raise InputError(f"models.{name}.{min(common)}: all models share it, so give it under `tasks:`.")
        sections = {key: value for key, value in entry.items() if key in (*Settings.model_fields, *_OWN)}
        layer = merge({"model": {key: entry[key] for key in entry if key not in sections}}, sections)
        if not isinstance(model := layer["model"], Mapping):
            raise InputError(
                f"models.{name}.model should be a section of 'key: value' lines; found {model!r}."
            )
        named = {}
        if "mixer" in model:
            named = {"name": "stack"}
        elif mixers().claims(name) and model.get("name", "stack") == "stack":
            named = {"name": "stack", "mixer": name}
        elif models().claims(name):
            named = {"name": name}
        elif name not in self._entries["model"]:
            known = [*self._entries["model"], *mixers().names(), *models().names()]
            raise InputError(
                f"'{name}' is not an entry of the config, a mixer or a model.{suggest(name, known)} Mixers: "
                f"{', '.join(mixers().names())}. "
                f"If a plugin defines it, give that with {option('plugins', metavar='PATH')}."
            )
        return layer | {"model": {**named, **model}}

    def split(self, layer: Layer) -> tuple[Layer, BenchmarkSettings]:
        """A run's settings, and the benchmark's own with their `--set`."""
        own = merge({key: layer[key] for key in layer.keys() & _OWN}, self._own)
        return {key: layer[key] for key in layer if key not in _OWN}, validate(BenchmarkSettings, own)


def _entries(noun: str, given: Any) -> dict[str, Layer]:
    """A list of names stands for entries that change nothing."""
    if isinstance(given, list) and all(isinstance(name, str) for name in given):
        given = dict.fromkeys(given)
    given = {} if given is None else given
    if not (isinstance(given, Mapping) and all(isinstance(one, Mapping | None) for one in given.values())):
        raise InputError(f"{noun}s: should give each name its settings, as `NAME: {{...}}`; found {given!r}.")
    return {str(name): dict(entry or {}) for name, entry in given.items()}
