"""YAML as people expect it: `1e-3` is a number, `no` is a word, and a repeated key is an error."""

import re
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from seqyard.errors import InputError

_TAG = "tag:yaml.org,2002:"


LARGEST_FILE = 1_000_000  # Bytes
_MOST_VALUES = 200_000


class _Loader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        """Aliases let a few lines stand for billions of values, or for a value that holds itself."""
        waiting = [node]
        for seen in waiting:
            if isinstance(seen, yaml.CollectionNode):
                waiting += (
                    chain.from_iterable(seen.value) if isinstance(seen, yaml.MappingNode) else seen.value
                )
            if len(waiting) > _MOST_VALUES:
                raise yaml.MarkedYAMLError(problem=f"it holds too many values; the limit is {_MOST_VALUES:,}")
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key '{key.value}' is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    pass


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag not in (_TAG + "bool", _TAG + "timestamp")]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
yaml.add_implicit_resolver(
    _TAG + "bool", re.compile(r"(true|True|TRUE|false|False|FALSE)$"), list("tTfF"), _Loader, _Dumper
)
yaml.add_implicit_resolver(
    _TAG + "float",
    re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"),
    list("-+.0123456789"),
    _Loader,
    _Dumper,
)


def parse_yaml(text: str | bytes, source: str) -> Any:
    """The value in `text`. `source` says in an error where the text came from."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = "YAML takes spaces here, not tabs" if "'\\t'" in str(error.problem) else error.problem
        raise InputError(f"{source}{line}: {problem}.") from None
    except RecursionError:
        raise InputError(f"{source} is nested too deeply.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source} is not UTF-8 text: {str(error).splitlines()[0]}.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    """The settings in a file."""
    try:
        with path.open("rb") as file:
            text = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    if len(text) > LARGEST_FILE:
        raise InputError(f"{path} is too large for a config; the limit is {LARGEST_FILE:,} bytes.")
    values = parse_yaml(text, str(path))
    if values is not None and not isinstance(values, dict):
        raise InputError(f"{path} should hold 'key: value' lines; found a {type(values).__name__}.")
    return values or {}


def dump_yaml(values: Any) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
