"""Values within tuples, lists and dicts, for code that must not import `keras.tree`."""

from collections.abc import Callable, Iterator
from typing import Any


def mapped(change: Callable[[Any], Any], nest: Any) -> Any:
    """`nest` with each value changed. Lists and named tuples become plain tuples."""
    if isinstance(nest, (tuple, list)):
        return tuple([mapped(change, part) for part in nest])
    if isinstance(nest, dict):
        return {key: mapped(change, part) for key, part in nest.items()}
    return change(nest)


def placed(nest: Any) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each value with the keys that lead to it."""
    if isinstance(nest, (tuple, list, dict)):
        for key, part in nest.items() if isinstance(nest, dict) else enumerate(nest):
            yield from (((key, *keys), value) for keys, value in placed(part))
    else:
        yield (), nest


def named(nest: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Each value with its place, as in `name.1.key`."""
    return ((".".join([name, *map(str, keys)]), value) for keys, value in placed(nest))
