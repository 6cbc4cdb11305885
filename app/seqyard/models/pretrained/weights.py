"""Copying a checkpoint's tensors into a model's layers, and back."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from seqyard.data.batch import Array
from seqyard.models.layers.core import Embedding
from seqyard.models.pretrained.lora import own_weights
from seqyard.pretrained.families import Family, family_of
from seqyard.pretrained.hub import ModelFiles

# Older checkpoints call a norm's weights gamma and beta.
_ENDINGS = {"bias": ("bias", "beta")}
_OTHERWISE = ("weight", "gamma")


def load_pretrained(model: Any, files: ModelFiles, quiet: bool = False) -> None:
    """Fills every layer but a new head. Any head that the checkpoint has is left out."""
    from safetensors import SafetensorError, safe_open

    family, paths = family_of(files), files.weights(quiet)
    first_position = family.first_position(files.config())
    with ExitStack() as stack:
        try:
            opened: list[Any] = [stack.enter_context(safe_open(path, "numpy")) for path in paths]
        except (OSError, SafetensorError) as error:
            raise files.error(f"its weights are damaged: {error}.") from None
        stored = {key.removeprefix(family.prefix): (file, key) for file in opened for key in file.keys()}  # noqa: SIM118

        def tensor(wanted: str, endings: tuple[str, ...]) -> Array:
            for choice in wanted.split("|"):
                for ending in endings:
                    if all(found := [stored.get(f"{name}.{ending}") for name in choice.split("+")]):
                        return np.concatenate([file.get_tensor(key) for file, key in filter(None, found)])
            raise files.error(f"its weights lack {wanted.split('|')[0]}.{endings[0]}.")

        for path, wanted in family.names.items():
            for layer, number in _layers(model, path):
                for weight in own_weights(layer):
                    name = wanted.replace("{}", number)
                    value = tensor(name, _ENDINGS.get(weight.name, _OTHERWISE))
                    if isinstance(layer, Embedding):  # A table may have more rows than there are tokens.
                        value = value[first_position * (path == "position_table") :][: weight.shape[0]]
                    elif not family.inputs_first:
                        value = value.T
                    if value.shape != tuple(weight.shape):
                        raise files.error(
                            f"its {name} has the shape {list(value.shape)}, where its tokenizer and the "
                            f"model's settings need {list(weight.shape)}."
                        )
                    weight.assign(value.astype(np.float32, copy=False))


def checkpoint_tensors(model: Any, family: Family) -> dict[str, Array]:
    """What `load_pretrained` would fill the model from, named as in a checkpoint that has a head."""
    settings, tensors = model.settings, {}
    for path, wanted in family.names.items():
        choices = wanted.split("|")
        names = choices[-1 if "+" in choices[-1] and getattr(settings, "gated", True) else 0].split("+")
        for layer, number in _layers(model, path):
            for weight in layer.weights:
                value = (
                    weight.numpy()
                    if isinstance(layer, Embedding) or family.inputs_first
                    else weight.numpy().T
                )
                keys = settings.key_head_count * settings.head_size
                parts = np.split(
                    value, [-2 * keys, -keys] if len(names) == 3 else len(names)
                )  # Queries come first.
                for name, part in zip(names, parts, strict=True):
                    prefix, ending = (
                        family.prefix * (name != "lm_head"),
                        _ENDINGS.get(weight.name, _OTHERWISE)[0],
                    )
                    tensors[f"{prefix}{name.replace('{}', number)}.{ending}"] = part
    return tensors


def _layers(owner: Any, path: str, number: str = "") -> Iterator[tuple[Any, str]]:
    """The layers at a path of attributes, each with the number that stood for `{}`."""
    name, _, rest = path.partition(".")
    if name == "{}":
        for at, block in enumerate(owner):
            yield from _layers(block, rest, str(at))
    elif (found := getattr(owner, name, None)) is not None:
        yield from _layers(found, rest, number) if rest else [(found, number)]
