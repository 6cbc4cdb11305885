"""The sizes that a model is built for, read from a task's batches."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from seqyard.data.batch import Batch, StepBatch
from seqyard.errors import ContractError


@dataclass(frozen=True)
class Shapes:
    features: int | None  # F, where the inputs are floats [B, T, F]
    tokens: int | None  # how many token ids there are, where the inputs are ids [B, T]
    outputs: int  # K, the outputs a step
    classes: int  # C, the classes an output
    has_places: bool = False  # the task's mask is [B, T, K] rather than [B, T]
    has_gaps: bool = False  # some places within seq_length have no label
    kind: str = "examples"  # the name of the task's kind
    carries_state: bool = False  # a batch may continue the last one, so the model's state is kept
    steps: int | None = None  # T, where every batch had the same
    # Where the target is not K class ids a step: the shape of a model's outputs after [B, T], or after [B] if
    # they are `pooled` into one answer for the whole sequence.
    output: tuple[int, ...] | None = None
    pooled: bool = False
    looks_ahead: bool = False  # nothing is generated, so an output may depend on later inputs
    calibrated: bool = False  # the model holds a `temperature` for its logits
    # Each further feature's shape after [B], with None for T, and its type
    extras: dict[str, tuple[tuple[int | None, ...], str]] = field(default_factory=dict, hash=False)
    more: dict[str, Any] = field(default_factory=dict, hash=False)  # what only one kind's models need

    def __post_init__(self) -> None:
        # JSON has lists for tuples.
        object.__setattr__(self, "output", None if self.output is None else tuple(self.output))
        object.__setattr__(self, "extras", {name: (tuple(s), t) for name, (s, t) in self.extras.items()})
        if self.kind == "stream":  # Runs and `.keras` files may have been stored with the kind alone.
            object.__setattr__(self, "carries_state", True)

    @classmethod
    def read(cls, sample: Sequence[StepBatch], tokens: int | None, classes: int | None) -> "Shapes":
        """`tokens` and `classes` are the task's own word; without it, the highest id in `sample` decides."""
        first = sample[0]
        within = [np.arange(batch.mask.shape[1]) < batch.seq_length[:, None] for batch in sample]
        return replace(
            cls.of_inputs(sample, tokens),
            outputs=first.mask.shape[2],
            classes=first.classes or classes or max(2, *(int(b.labels.max()) + 1 for b in sample)),
            has_places=first.has_places,
            has_gaps=any((b.mask[steps] == 0).any() for b, steps in zip(sample, within, strict=True)),
        )

    @classmethod
    def of_inputs(cls, sample: Sequence[Batch], tokens: int | None) -> "Shapes":
        """The sizes of what a model reads. Those of its outputs are left to fill in."""
        first = sample[0]
        has_ids = first.inputs.ndim == 2
        extras = [n for n in first.x if n not in ("inputs", "seq_length") and all(n in b.x for b in sample)]

        def sizes(name: str) -> tuple[int | None, ...]:
            axes = zip(*(batch.x[name].shape[1:] for batch in sample), strict=False)
            found = [axis[0] if len(set(axis)) == 1 else None for axis in axes]
            return (None, *found[1:]) if all(name in b.step_features() for b in sample) else tuple(found)

        return cls(
            features=None if has_ids else first.inputs.shape[2],
            tokens=(tokens or max(int(b.inputs.max()) for b in sample) + 1) if has_ids else None,
            outputs=1,
            classes=0,
            steps=first.inputs.shape[1] if len({batch.inputs.shape[1] for batch in sample}) == 1 else None,
            extras={name: (sizes(name), first.x[name].dtype.name) for name in extras},
        )

    @property
    def has_step_classes(self) -> bool:
        """Whether a model gives logits `[B, T, K, C]`. A kind from a plugin defines its own outputs."""
        return self.output is None and self.kind in ("examples", "pairs", "stream")

    def output_shape_text(self) -> str:
        """The shape of a model's outputs, for a message."""
        sizes = (self.outputs, self.classes) if self.output is None else self.output
        return f"[{', '.join(['B', *'T' * (not self.pooled), *map(str, sizes)])}]"

    def require(self, batch: Batch, free: Collection[str] = ()) -> None:
        """Raises unless `batch` has these sizes, but for those named in `free`."""
        inputs = batch.inputs
        found = inputs.shape[2] if inputs.ndim == 3 else None
        if found != self.features and not (found and self.features and "features" in free):
            wanted = f"floats [B, T, {self.features}]" if self.features else "token ids [B, T]"
            raise ContractError(
                f"'inputs' has the shape {list(inputs.shape)}; the model was built for {wanted}."
            )
        if self.tokens is not None and (outside := (inputs < 0) | (inputs >= self.tokens)).any():
            raise ContractError(
                f"'inputs' holds the token id {inputs[outside][0]}; the model was built for 0 to "
                f"{self.tokens - 1}. If there are more, train with params.vocab_size set to their number; "
                "a task that declares its parameters has to declare that one too."
            )
        if not isinstance(batch, StepBatch):
            return
        if batch.mask.shape[2] != self.outputs and "outputs" not in free:
            raise ContractError(
                f"'target_mask' has the shape {list(batch.mask.shape)}; "
                f"the model was built for [B, T, {self.outputs}]."
            )
        if batch.classes not in (None, self.classes) and "classes" not in free:
            raise ContractError(f"'y' has {batch.classes} classes; the model was built for {self.classes}.")
