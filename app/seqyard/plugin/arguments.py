"""The arguments of a function or a class as settings, for optimizers, callbacks and mixers."""

import inspect
from collections.abc import Callable, Container
from typing import Any

from pydantic import ConfigDict, create_model

from seqyard.config.schema import Options

_PLAIN = (bool, int, float, str)


class _Arguments(Options):
    model_config = ConfigDict(arbitrary_types_allowed=True)


def parameters_of(maker: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Those that it takes by name. A class with `**kwargs` also takes those of its base class."""
    classes = [cls for cls in getattr(maker, "__mro__", ())[:-1] if "__init__" in vars(cls)]
    found: dict[str, inspect.Parameter] = {}
    for owner in classes or [maker]:
        own = inspect.signature(owner).parameters.values()
        found |= {
            p.name: p for p in own if p.name not in found and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        }
        if all(p.kind != p.VAR_KEYWORD for p in own):
            break
    return found


def arguments_schema(maker: Callable[..., Any], without: Container[str] = ()) -> type[Options]:
    """A setting for each argument that YAML can spell."""
    fields: dict[str, Any] = {
        name: (_type_of(p), ... if p.default is p.empty else p.default)
        for name, p in parameters_of(maker).items()
        if name not in without
        and (p.default is p.empty or isinstance(p.default, (*_PLAIN, tuple, list, type(None))))
    }
    return create_model("Arguments", __base__=_Arguments, **fields)


def _type_of(parameter: inspect.Parameter) -> Any:
    """Keras writes `min_delta=0` for a float, and `save_freq="epoch"` where it takes a number too."""
    if parameter.annotation is not parameter.empty and not isinstance(parameter.annotation, str):
        return parameter.annotation | None if parameter.default is None else parameter.annotation
    by_default: dict[type, Any] = {bool: bool, int: int | float, float: float, tuple: tuple, list: list}
    return by_default.get(type(parameter.default), Any)
