"""What a model can be run on. An ONNX export stores this, and refuses the same lines as its run."""

from dataclasses import dataclass
from typing import Any

from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.errors import ContractError
from seqyard.models.protocols import longest_state


@dataclass(frozen=True)
class Limits:
    free_sizes: tuple[str, ...] = ()  # The fields of `Shapes` that no weight depends on
    extra_inputs: tuple[str, ...] = ()
    most_steps: int | None = None
    column_width: int | None = None  # Where each output stands beside that many features

    def require(self, shapes: Shapes, batch: Batch) -> None:
        shapes.require(batch, self.free_sizes)
        if lacking := [name for name in self.extra_inputs if name not in batch.x]:
            raise ContractError(f"it has no feature '{lacking[0]}', which the model was built with.")
        if self.most_steps and (steps := batch.inputs.shape[1]) > self.most_steps:
            raise ContractError(
                f"it has {steps:,} tokens, and the model reads at most {self.most_steps:,} at once."
            )
        if width := self.column_width:
            features, places = batch.inputs.shape[2], batch.mask.shape[2]
            if features % width or features // width > places:
                raise ContractError(
                    f"'inputs' has the shape {list(batch.inputs.shape)}; "
                    f"the model was built for at most {places} whole columns of {width} features."
                )


def limits_of(model: Any) -> Limits:
    most_steps, width = model.fixed_steps or longest_state(model), getattr(model, "features_per_column", None)
    return Limits(tuple(model.free_sizes), tuple(model.extra_inputs), most_steps, width)
