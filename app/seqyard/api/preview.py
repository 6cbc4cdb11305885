"""`seqyard preview`: what a task gives, before anything is trained."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from seqyard.data.shapes import Shapes
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.examples.dataset import ExampleDataset
from seqyard.kinds.pairs.corpus import PairBatch
from seqyard.kinds.pairs.dataset import PairDataset
from seqyard.kinds.stream.dataset import StreamDataset
from seqyard.reporting.results import shortened


def preview(data: Dataset, split: str, count: int) -> str:
    shapes, validation = data.prepare()
    if split == "train":
        batch = next(data.training_batches(data.training.seed))
    else:
        batch = (validation if split == "valid" else data.evaluation_batches(split))[0]
    tensors: Mapping[str, Any] = {
        "inputs": batch.inputs,
        "target_mask": batch.mask[..., 0],
        "y": batch.labels[..., 0],
    }
    if isinstance(data, ExampleDataset):
        features, y = data.first_raw(split)
        tensors = {**{name: value for name, value in features.items() if value is not None}, "y": y}
    lines = [f"{data.task.name}, from {data.task.origin}", *data.notes, "", f"The first {split} batch:"]
    width = max(map(len, tensors))
    for name, array in ((name, np.asarray(value)) for name, value in tensors.items()):
        span = f"  {array.min():.4g} to {array.max():.4g}" if array.size and array.dtype.kind in "iuf" else ""
        lines.append(f"  {name:<{width}}  {list(array.shape)!s:<16} {array.dtype!s:<8}{span}".rstrip())
    lines += [_sizes(shapes), "", "Examples:"]
    for row in range(min(count, len(batch))):
        given, wanted = _decoded(data, batch.rows(slice(row, row + 1)))
        lines += [f"  {shortened(given)}", f"    -> {shortened(wanted)}"]
    return "\n".join(lines)


def _sizes(shapes: Shapes) -> str:
    reads = f"{shapes.tokens:,} token ids" if shapes.tokens else f"steps of width {shapes.features}"
    outputs = "one output" if shapes.outputs == 1 else f"{shapes.outputs} outputs"
    return f"A model reads {reads}, and gives {outputs} a step, of {shapes.classes:,} classes."


def _decoded(data: Dataset, row: Any) -> tuple[str, str]:
    """From the tensors, so that it shows what a model would get. Text is given token by token."""
    answer = row.answer(row.labels)
    if isinstance(data, ExampleDataset):
        line = data.describe(row)
        return line, data.worked_answer(answer, line) if len(answer) else "nothing is scored"
    if isinstance(data, StreamDataset):
        return data.decode(row.inputs[0]), data.decode(answer)
    assert isinstance(data, PairDataset) and isinstance(row, PairBatch)
    source, target = (data.tokenizers[side].vocabulary for side in ("source", "target"))
    known = np.where(answer < len(target), answer, target.unknown)
    return "·".join(source.decode(row.inputs[0, : row.seq_length[0]])), "·".join(target.decode(known))
