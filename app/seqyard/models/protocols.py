"""What only some models can do. A class takes part by having the method.

Where other models have an answer too, the function below a protocol gives it for any model.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from seqyard.data.batch import Array
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.lazy import Tensor

Features = Mapping[str, Tensor]
State = tuple[Any, ...]

# Building


@runtime_checkable
class IsFamily(Protocol):
    """One name for several classes, whose settings depend on one another. Both are class methods."""

    def read_settings(self, section: Mapping[str, Any]) -> Any:
        """The `model` section without its name, validated."""

    def class_for(self, shapes: Shapes) -> Any:
        """The class that serves a task of these shapes."""


@runtime_checkable
class HasMixers(Protocol):
    def mixer_entries(self) -> list[Any]:
        """The registry's entry for each of its mixers."""


# Starting a run


@runtime_checkable
class FitsMachine(Protocol):
    def for_machine(self, settings: Any, shapes: Shapes) -> Any:
        """A class method. `settings` with what they leave open chosen to suit this machine and task."""


@runtime_checkable
class HasOutputBias(Protocol):
    def init_output_bias(self, class_counts: Array) -> None:
        """Called before the first training step, where the task knows how often each class occurs."""


@runtime_checkable
class HasEmbeddings(Protocol):
    def embedding_tables(self) -> dict[str, Any]:
        """For the projector and for pretrained vectors, the embeddings under `source`, `target` or `text`."""


def embedding_tables(model: Any) -> dict[str, Any]:
    return model.embedding_tables() if isinstance(model, HasEmbeddings) else {}


# Training


@runtime_checkable
class HasFrozenEncoder(Protocol):
    def unchanging_part(self) -> Callable[[Features], Tensor] | None:
        """The part that training cannot change, if any. `call` takes its result as the feature `encoded`."""


@runtime_checkable
class HasFrozenWeights(Protocol):
    def frozen_weights(self) -> list[Any]:
        """The float32 weights that training leaves alone, which a run stores only once."""


@runtime_checkable
class ReadsWholeBatch(Protocol):
    def for_part(
        self, features: Features, labels: Tensor, state: State, all_labels: Tensor
    ) -> tuple[Tensor, Tensor, State]:
        """`for_loss` in training, on a micro-batch of a batch whose labels are `all_labels`."""


@runtime_checkable
class HasBatchSeeds(Protocol):
    def batch_seeds(self) -> list[Any]:
        """The seeds that are drawn from once for a whole batch, which its micro-batches must share."""


@runtime_checkable
class HasMeasures(Protocol):
    def measures(self, features: Features) -> dict[str, Tensor]:
        """The model's own figures, `[B]` each. Evaluation reports their means, also by difficulty."""


def measures(model: Any, features: Features) -> dict[str, Tensor]:
    return model.measures(features) if isinstance(model, HasMeasures) else {}


# Answering


@runtime_checkable
class ChoosesAnswers(Protocol):
    def answer(self, features: Features, banned: Sequence[int] = ()) -> Tensor:
        """Its own choice of ids `[B, T, K]`, in place of `answering.likeliest_ids`."""


# Language models


@runtime_checkable
class HasReadingState(Protocol):
    def reading_state(self, batch_size: Tensor) -> State:
        """The state from which it generates and scores, where that is not `initial_state`."""


def reading_state(model: Any, batch_size: Tensor) -> State:
    return (model.reading_state if isinstance(model, HasReadingState) else model.initial_state)(batch_size)


@runtime_checkable
class HasContextLimit(Protocol):
    longest_state: int | None  # The most tokens that its state can hold


def longest_state(model: Any) -> int | None:
    return model.longest_state if isinstance(model, HasContextLimit) else None


@runtime_checkable
class GivesHidden(Protocol):
    def with_hidden(self, features: Features, state: State) -> tuple[Tensor, Tensor, State]:
        """`call`'s logits, the vectors `[B, T, H]` that they were made from, and the state."""


def with_hidden(model: Any, features: Features, state: State) -> tuple[Tensor, Tensor, State]:
    if not isinstance(model, GivesHidden):
        raise InputError(f"a cache needs hidden vectors, and {type(model).__name__} has no `with_hidden`.")
    return model.with_hidden(features, state)


# Encoder-decoders


@runtime_checkable
class SharesMemory(Protocol):
    shares_memory: bool  # Whether `step` takes a `memory` of B rows with a state of B*W, for W hypotheses


def shares_memory(model: Any) -> bool:
    return isinstance(model, SharesMemory) and model.shares_memory
