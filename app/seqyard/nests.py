"""Values within tuples, lists and mappings, for code that must not import `keras.tree`."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any


def mapped(change: Callable[[Any], Any], nest: Any) -> Any:
    """`nest` with each value changed. Lists and named tuples become plain tuples."""
    if isinstance(nest, tuple | list):
        return tuple([mapped(change, part) for part in nest])
    if isinstance(nest, Mapping):
        return {key: mapped(change, part) for key, part in nest.items()}
    return change(nest)


def named(nest: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Each value with its place, as in `name.1.key`."""
    if isinstance(nest, tuple | list | Mapping):
        for key, part in nest.items() if isinstance(nest, Mapping) else enumerate(nest):
            yield from named(part, f"{name}.{key}")
    else:
        yield name, nest
