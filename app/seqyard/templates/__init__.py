"""The plugins that `seqyard new` writes: a file for each kind and one for a mixer, with NAME for the name."""

from importlib.resources import files

from seqyard.errors import InputError


def template(kind: str, name: str) -> str:
    """The source of a plugin that registers a task of this kind, or a mixer, under `name`."""
    file = files(__name__) / f"{kind}.py"
    if not file.is_file():
        raise InputError(f"the kind '{kind}' has no template.")
    return file.read_text(encoding="utf-8").replace("NAME", name)
