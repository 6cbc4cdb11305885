"""Checking values against a class of settings, with errors in the user's own terms."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import (
    BaseModel,
    TypeAdapter,
    ValidationError,
    create_model,
)

from seqyard.config.schema import Settings
from seqyard.errors import InputError, suggest

OptionsT = TypeVar("OptionsT", bound=BaseModel)


def from_defaults(defaults: Mapping[str, Any], base: type[OptionsT]) -> type[OptionsT]:
    """A subclass of `base` with a setting for each default, of that default's type."""
    fields: dict[str, Any] = {k: (Any if v is None else type(v), v) for k, v in defaults.items()}
    return create_model(base.__name__, __base__=base, **fields)


def validate(schema: type[OptionsT], values: Mapping[str, Any], section: str = "") -> OptionsT:
    """Builds `schema` from `values`, or raises one error that lists each fault by its full key."""
    try:
        return schema.model_validate(dict(values))
    except ValidationError as error:
        by_key = defaultdict(list)
        for fault in error.errors():
            by_key[_path(fault, values)].append(fault)
        lines = (_describe(path, faults, schema, section) for path, faults in by_key.items())
        raise InputError("\n".join(lines)) from None


def type_at(schema: Any, path: Sequence[str]) -> Any:
    """The type of the setting at `path`, or `Any` where that is not declared."""
    for key in path:
        if isinstance(schema, type) and issubclass(schema, BaseModel) and key in schema.model_fields:
            schema = schema.model_fields[key].annotation
        else:
            schema = get_args(schema)[1] if get_origin(schema) is dict else Any
    return schema


def takes_text(wanted: Any) -> bool:
    if get_origin(wanted) in (Union, UnionType):
        return any(map(takes_text, get_args(wanted)))
    if get_origin(wanted) is Literal:
        return any(isinstance(choice, str) for choice in get_args(wanted))
    return takes_text(get_args(wanted)[0]) if get_origin(wanted) is Annotated else wanted in (str, Path, Any)


def fits(value: Any, wanted: Any) -> bool:
    """Whether `value` has a type that the setting takes, with no conversion."""
    try:
        TypeAdapter(wanted).validate_json(json.dumps(value, default=str), strict=True)
    except ValidationError:
        return False
    return True


def _path(fault: Mapping[str, Any], values: Any) -> tuple[str, ...]:
    """The keys that lead to a fault. Pydantic lists the members of a union and its validators among them."""
    path = []
    for depth, part in enumerate(fault["loc"], 1):
        is_key = isinstance(values, Mapping) and part in values
        if is_key or (isinstance(values, list | tuple) and isinstance(part, int) and part < len(values)):
            path.append(str(part))
            values = values[part]
        elif depth == len(fault["loc"]) and (fault["type"] == "missing" or not path):
            path.append(str(part))
    return tuple(path)


def _describe(
    path: Sequence[str], faults: Sequence[Mapping[str, Any]], schema: type[BaseModel], section: str
) -> str:
    """A value that fits no member of a union has a fault for each."""
    key, fault = ".".join(filter(None, [section, *path])), faults[0]
    if fault["type"] == "extra_forbidden":
        known = [name for name in _keys(schema) if name.split(".")[:-1] == list(path[:-1])]
        moved = [name for name in _keys(Settings) if name.endswith(f".{path[-1]}")]
        own = [name.split(".")[-1] for name in known]
        hint = f" Did you mean '{moved[0]}'?" if moved else suggest(path[-1], own)
        return f"unknown setting '{key}'.{hint} Known here: {', '.join(own) or 'none'}."
    if fault["type"] == "missing":
        return f"the setting '{key}' is required."
    if fault["type"] in ("value_error", "assertion_error"):
        return f"{key}: {fault['ctx']['error']}."
    if fault["type"] in ("model_type", "dict_type"):
        return f"{key}: should be a section of 'key: value' lines; found {fault['input']!r}."
    first, *others = dict.fromkeys(
        re.sub(r"^\w+ (?=should)|,.*(parse|fractional).*", "", f["msg"]) for f in faults
    )
    wanted = " or ".join([first, *(other.removeprefix("should be ") for other in others)])
    return f"{key}: {wanted}; found {fault['input']!r}."


def _keys(schema: type[BaseModel]) -> list[str]:
    """The dotted name of every setting and section in `schema`."""
    keys = []
    for name, field in schema.model_fields.items():
        keys.append(name)
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            keys += [f"{name}.{inner}" for inner in _keys(field.annotation)]
    return keys
