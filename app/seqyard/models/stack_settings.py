"""The settings of `stack`. Each of its mixers has a section there, read from the mixer's constructor."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveInt, create_model, field_validator

from seqyard.config.schema import Depth, Options, Rate
from seqyard.config.validation import validate
from seqyard.errors import InputError
from seqyard.models.building import mixers
from seqyard.plugin.arguments import arguments_schema
from seqyard.plugin.registry import Entry, Source

_NO_SETTINGS = ("units", "activity_regularizer", "autocast", "dtype", "name", "trainable")


class StackSettings(Options):
    """The dropouts that are None here follow the task's kind."""

    mixer: str | Annotated[tuple[str, ...], Field(min_length=1)] = "lstm"  # A list is repeated.
    units: PositiveInt = 128
    layers: Depth = 2
    feed_forward: NonNegativeInt | None = None  # None is twice the units, and 0 leaves the layer out.
    dropout: Rate | None = None
    input_dropout: Rate | None = None
    word_dropout: Rate | None = None
    bidirectional: bool | None = None  # None leaves it to the task.

    @field_validator("mixer", mode="before")
    @classmethod
    def _commas_make_a_list(cls, value: Any) -> Any:
        is_list = isinstance(value, str) and "," in value
        return [name.strip() for name in value.split(",")] if is_list else value

    @property
    def names(self) -> tuple[str, ...]:
        return (self.mixer,) if isinstance(self.mixer, str) else self.mixer

    @property
    def embedding(self) -> int:
        return self.units

    def entry(self, name: str) -> Entry[Any]:
        return mixers().entry(name, getattr(self, name).defined_by)

    def arguments(self, name: str) -> dict[str, Any]:
        """Those of the mixer `name`, beside `units`, that are not at their defaults."""
        own: Options = getattr(self, name)
        return own.model_dump(exclude={"defined_by"}, exclude_defaults=True)


def read_settings(section: Mapping[str, Any]) -> StackSettings:
    """A subclass of `StackSettings` with a field for each of the mixers that `section` names."""
    common = {key: value for key, value in section.items() if key in StackSettings.model_fields}
    names = validate(StackSettings, common, "model").names
    values = {"layers": max(2, len(names)), **common}
    for key, own in section.items():
        # A stored run's settings may be used with another mixer.
        if key in common or (key not in names and isinstance(own, Mapping) and "defined_by" in own):
            continue
        if key not in names and mixers().claims(key):
            raise InputError(f"model.{key} has no effect, as model.mixer is {', '.join(names)}; remove it.")
        values[key] = own
    fields: dict[str, Any] = {}
    for name in names:
        if name in (*StackSettings.model_fields, "name") or name[:1] == "_" or hasattr(StackSettings, name):
            raise InputError(f"a mixer cannot be called '{name}', which the stack's settings use. Rename it.")
        own = {} if values.get(name) is None else values[name]
        is_section = isinstance(own, Mapping)
        entry = mixers().entry(name, own.get("defined_by") if is_section else None)
        fields[name] = (_schema(entry.value), ...)
        values[name] = {**own, "defined_by": entry.source} if is_section else own
    for name, (schema, _) in fields.items():
        if misplaced := (values.keys() - {*fields, *StackSettings.model_fields}) & schema.model_fields.keys():
            raise InputError(
                f"unknown setting 'model.{min(misplaced)}'. Did you mean 'model.{name}.{min(misplaced)}'?"
            )
    settings = validate(create_model("StackSettings", __base__=StackSettings, **fields), values, "model")
    if settings.layers < len(names):
        raise InputError(
            f"model.mixer lists {len(names)} mixers, and model.layers is only {settings.layers}."
        )
    return settings


def _schema(mixer: type) -> type[Options]:
    """A run stores `defined_by`, to keep its mixer when a plugin or a later release takes the same name."""
    arguments = arguments_schema(mixer, without=_NO_SETTINGS)
    return create_model("MixerSettings", __base__=arguments, defined_by=(Source, ...))
