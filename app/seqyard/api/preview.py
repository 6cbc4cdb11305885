"""`seqyard preview`: what a task gives, before anything is trained."""

from typing import Any

import numpy as np

from seqyard.data.shapes import Shapes
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.protocols import HasPreview, ScoresStretches
from seqyard.plugin.task import TASKS
from seqyard.reporting.results import one_line, shortened


def preview(data: Dataset, split: str, count: int) -> str:
    shapes, validation = data.prepare()
    if split == "train":
        batch = next(data.training_batches(data.training.seed))
    else:
        batch = (validation if split == "valid" else data.evaluation_batches(split))[0]
    task = data.task
    tensors = data.preview_arrays(split, batch) if isinstance(data, HasPreview) else batch.arrays()
    lines = [
        f"{task.name}, from {task.origin}",
        *TASKS.notices(task.name, task.source),
        *data.report(),
        "",
        f"The first {split} batch:",
    ]
    width = max(map(len, tensors))
    for name, array in ((name, np.asarray(value)) for name, value in tensors.items()):
        span = f"  {array.min():.4g} to {array.max():.4g}" if array.size and array.dtype.kind in "iuf" else ""
        lines.append(f"  {name:<{width}}  {list(array.shape)!s:<16} {array.dtype!s:<8}{span}".rstrip())
    lines += [_sizes(shapes), "", "Examples:"]
    for row in range(min(count, len(batch))):
        lines += _example(data.preprocessor, batch.row(row))
    return "\n".join(lines).rstrip("\n")


def _example(data: Any, row: Any) -> list[str]:
    if isinstance(data, ScoresStretches):
        return [*(f"  {use:<8}{one_line(tokens)}" for use, tokens in data.stretches(row)), ""]
    given, wanted = data.describe(row)
    return [f"  {shortened(given)}", f"    -> {shortened(wanted)}"]


def _sizes(shapes: Shapes) -> str:
    reads = f"{shapes.tokens:,} token ids" if shapes.tokens else f"steps of width {shapes.features}"
    if shapes.output is not None:
        return f"A model reads {reads}, and gives outputs {shapes.output_shape_text()}."
    if not shapes.classes:
        return f"A model reads {reads}."
    outputs = "one output" if shapes.outputs == 1 else f"{shapes.outputs} outputs"
    return f"A model reads {reads}, and gives {outputs} a step, of {shapes.classes:,} classes."
