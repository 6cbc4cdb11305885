"""The arguments of a function or a class as settings, for optimizers and callbacks."""

import inspect
from collections.abc import Callable, Container
from typing import Any

from pydantic import create_model

from seqyard.config.schema import Options

_PLAIN = (bool, int, float, str)


def parameters_of(maker: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Those that it takes by name. A class with `**kwargs` also takes those of its base class."""
    is_class = isinstance(maker, type)
    found: dict[str, inspect.Parameter] = {}
    for owner in [c for c in maker.__mro__[:-1] if "__init__" in vars(c)] if is_class else [maker]:  # type: ignore[attr-defined]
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
    return create_model("Arguments", __base__=Options, **fields)


def _type_of(parameter: inspect.Parameter) -> Any:
    """Keras writes `min_delta=0` for a float, and `save_freq="epoch"` where it takes a number too."""
    if parameter.annotation in _PLAIN and parameter.default is not None:
        return parameter.annotation
    by_default: dict[type, Any] = {bool: bool, int: int | float, float: float, tuple: tuple, list: list}
    return by_default.get(type(parameter.default), Any)
