"""What a model may override, each with a default that serves most. `SequenceModel` inherits all of it."""

from collections import UserDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from seqyard.backend import Compiled, Tensor, build_by, free_shapes
from seqyard.data.batch import Array, Batch
from seqyard.data.shapes import Shapes
from seqyard.decoding.greedy import greedy
from seqyard.errors import InputError
from seqyard.models.limits import Limits
from seqyard.models.outputs import as_pair, with_places
from seqyard.objectives.base import RULED_OUT

Features = Mapping[str, Tensor]
State = tuple[Any, ...]


class _Watched(UserDict[str, Tensor]):
    """Features that note which of them are looked up."""

    def __init__(self, features: Features) -> None:
        super().__init__(features)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Tensor:
        self.read.add(name)
        return super().__getitem__(name)


class ModelHooks(keras.Model):
    """Attributes:
    free_sizes: the fields of `Shapes` that no weight depends on, which may differ after training.
    fixed_steps: T, for a model that takes only one length.
    longest_state: the most tokens that it can have read, for a language model whose state has a limit.
    has_new_head: whether a pretrained checkpoint leaves its last layer untrained.
    only_step_classes: whether it can give nothing but logits `[B, T, K, C]`.
    shares_memory: whether `step` takes a `memory` of B rows with a state of B*W, for each row's W hypotheses.
    """

    shapes: Shapes
    feeds_back: ClassVar[bool]
    free_sizes: ClassVar[tuple[str, ...]] = ()
    fixed_steps: int | None = None
    longest_state: int | None = None
    has_new_head: ClassVar[bool] = False
    only_step_classes: ClassVar[bool] = False
    shares_memory: ClassVar[bool] = False
    is_trainable: ClassVar[bool] = True  # False of an ensemble, which serves whichever kind its members do
    is_export: ClassVar[bool] = False  # True of what stands in for a model in an ONNX export
    _features_read: frozenset[str] = frozenset()

    def __call__(self, *arguments: Any, **keywords: Any) -> tuple[Any, State]:
        outputs, state = as_pair(self, "call", super().__call__(*arguments, **keywords))
        return with_places(self.shapes, outputs, 2), state

    # Which tasks it fits

    @classmethod
    def misfit(cls, shapes: Shapes, settings: Any, sample: Sequence[Batch]) -> str | None:
        """Why the model cannot learn a task with these shapes and batches, or None if it can."""
        return None

    def require(self, batch: Batch) -> None:
        """Raises `ContractError` unless the model, as it was built, can run on `batch`."""
        self.input_limits().require(self.shapes, batch)

    def input_limits(self) -> Limits:
        return Limits(self.free_sizes, tuple(self.extra_inputs), self.fixed_steps or self.longest_state)

    @property
    def extra_inputs(self) -> Sequence[str]:
        """Those of `shapes.extras` that `call` looks up."""
        return [name for name in self.shapes.extras if name in self._features_read]

    # Building

    @classmethod
    def for_machine(cls, settings: Any, shapes: Shapes) -> Any:
        """For a new run, `settings` with what they leave open chosen to suit this machine."""
        return settings

    def build(self, *_: Any) -> None:
        """Layers are built by `make_weights`."""

    def make_weights(self) -> None:
        """Builds every layer by running a blank batch."""
        features, labels = self.blank_batch()

        def run() -> None:
            given = {"labels": ops.convert_to_tensor(labels), "state": self.initial_state(1)}
            self._require_outputs(keras.tree.flatten(self(features, **given)[0])[0])
            if self.shapes.extras:
                watched = _Watched(keras.tree.map_structure(ops.convert_to_tensor, features))
                self.call(watched, **given)
                self._features_read = frozenset(watched.read)

        build_by(run)

    def _require_outputs(self, outputs: Tensor) -> None:
        shapes = self.shapes
        if shapes.output is not None and tuple(outputs.shape[2 - shapes.pooled :]) != shapes.output:
            raise InputError(
                f"{type(self).__name__} gives outputs of the shape {list(outputs.shape)} for one example; "
                f"wanted {shapes.spelt_output()}."
            )

    def blank_batch(self, steps: int = 2) -> tuple[dict[str, Any], Any]:
        """The features and labels of one example. A model that reads other features adds them."""
        shapes = self.shapes
        extras = {
            name: np.zeros([1, *(steps if size is None else size for size in sizes)], dtype)
            for name, (sizes, dtype) in shapes.extras.items()
        }
        if shapes.features:
            inputs = np.zeros((1, steps, shapes.features), np.float32)
        else:
            inputs = np.zeros((1, steps), np.int32)
        labels = np.zeros((1, steps, shapes.outputs), np.int32)
        asked = np.broadcast_to(np.arange(steps)[:, None] > 0, labels.shape)
        return {**extras, "inputs": inputs, "seq_length": np.array([steps], np.int32), "asked": asked}, labels

    def prime(self, class_counts: Array) -> None:
        """Called before the first training step, where the task knows how often each class occurs."""

    # Training

    @property
    def autograph(self) -> bool:
        """Whether TensorFlow rewrites Python's `if` and `for` on tensors. Built-in models skip that delay."""
        return not type(self).__module__.startswith("seqyard.models.")

    def for_loss(
        self, features: Features, labels: Tensor, state: State, training: bool
    ) -> tuple[Tensor, Tensor, State]:
        """The outputs and the labels that the objective compares, and the next state."""
        outputs, state = self(
            features, labels=labels if self.feeds_back else None, state=state, training=training
        )
        return outputs, labels, state

    def for_part(
        self, features: Features, labels: Tensor, state: State, all_labels: Tensor
    ) -> tuple[Tensor, Tensor, State]:
        """`for_loss` in training, on a micro-batch of a batch whose labels are `all_labels`."""
        return self.for_loss(features, labels, state, training=True)

    def unchanging_part(self) -> Callable[[Features], Tensor] | None:
        """The part that training cannot change, if `call` takes its result as the feature `encoded`."""
        return None

    def seeds_of_layers(self) -> list[Any]:
        """The states of the layers' seed generators, which are the only variables that are not weights."""
        weights = {id(weight) for weight in self.weights}
        return [variable for variable in self.variables if id(variable) not in weights]

    def batch_seeds(self) -> list[Any]:
        """The seeds that are drawn from once for a whole batch, which its micro-batches must share."""
        return []

    # Answering

    def graph_of(self, function: Callable[..., Any], any_length: bool = False) -> Callable[..., Any]:
        """A function of tensors that runs this model, as a function of arrays."""
        return Compiled(function, False, any_length, self.autograph, self.variables)

    @property
    def free_shapes(self) -> bool:
        """Whether a batch of a new shape costs no compiling."""
        return free_shapes()

    def reading_state(self, batch_size: Tensor) -> State:
        """The state from which a language model generates and scores."""
        state: State = self.initial_state(batch_size)
        return state

    def answer(self, features: Features, banned: Sequence[int] = ()) -> Tensor:
        """For class outputs, the ids `[B, T, K]` chosen with no label in sight; -1 where none is asked."""

        def allowed(logits: Tensor) -> Tensor:
            for index in banned:
                logits = ops.where(ops.equal(ops.arange(ops.shape(logits)[-1]), index), RULED_OUT, logits)
            return logits

        if not self.feeds_back:
            logits, _ = self(features, state=self.initial_state(ops.shape(features["inputs"])[0]))
            return ops.where(features["asked"], ops.cast(ops.argmax(allowed(logits), axis=-1), "int32"), -1)
        memory, first_state = self.start(features)

        def step(t: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
            logits, state = self.step(memory, t, previous, state)
            return allowed(with_places(self.shapes, logits, 1)), state

        return greedy(step, first_state, features["asked"])

    # Looking inside

    def measures(self, features: Features) -> dict[str, Tensor]:
        """The model's own figures, `[B]` each. Evaluation reports their means, also by difficulty."""
        return {}

    def heat_maps(self, features: Features, labels: Tensor) -> dict[str, Tensor]:
        """For TensorBoard, how much each output looks at each input, `[B, T, S]`, given its own answers."""
        return {}

    def with_hidden(self, features: Features, state: State) -> tuple[Tensor, Tensor, State]:
        """`call`'s logits, the vectors `[B, T, H]` that they were made from, and the state."""
        raise InputError(f"a cache needs hidden vectors, and {type(self).__name__} has no `with_hidden`.")

    def embedding_tables(self) -> dict[str, Any]:
        """For the projector and for pretrained vectors, the embeddings under `source`, `target` or `text`."""
        return {}
