"""Starting from the weights of an earlier run, which may have had fewer labels, tags or words."""

from dataclasses import replace

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.models.base import SequenceModel
from seqyard.models.building import build_model
from seqyard.models.pretrained.lora import merged_values, own_weights
from seqyard.runs.checkpoints import Checkpoints
from seqyard.runs.folder import RunFolder


def grown_shapes(earlier: Shapes, now: Shapes) -> Shapes:
    """The earlier run's, with the counts of outputs and words that there are now."""
    pieces = {name: count for name, count in now.more.items() if name == "pieces"}
    return replace(
        earlier, classes=now.classes, output=now.output, tokens=now.tokens, more=earlier.more | pieces
    )


def load_run(model: SequenceModel, start: RunFolder) -> int:
    """Returns the step. The run's adapters are merged, so `model` may have any new ones, or none."""
    checkpoints, (settings, manifest) = Checkpoints(start.checkpoints), start.read()
    has_adapters = settings.model.get("lora_rank") or getattr(model.settings, "lora_rank", None)
    if manifest.shapes == model.shapes and not has_adapters:
        return checkpoints.load_weights(model)
    earlier = build_model(settings.model, manifest.shapes, source=manifest.sources.get("model"))
    step = checkpoints.load_weights(earlier)
    if len(own_weights(earlier)) != len(weights := own_weights(model)):
        raise InputError(
            f"the model has other layers than that of {start.path}, so it cannot start from its weights. "
            "Train a new run on all of the data."
        )
    transitions = getattr(model, "transitions", None)
    for weight, values in zip(weights, merged_values(earlier), strict=True):
        # A CRF's last row and column are for a sentence's ends, and stay the last.
        weight.assign(
            _grown(values, weight.shape, manifest.shapes.classes if weight is transitions else None)
        )
    return step


def _grown(values: Array, shape: tuple[int, ...], at: int | None) -> Array:
    """New places come at the end of each axis, or `at` that index. They start as the mean of the old ones."""
    for axis, (old, new) in enumerate(zip(values.shape, shape, strict=True)):
        if new > old:
            before, after = np.split(values, [at or old], axis)
            values = np.concatenate(
                [before, before.mean(axis, keepdims=True).repeat(new - old, axis), after], axis
            )
    return values
