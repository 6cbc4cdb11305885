"""What Seqyard asks of a model."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from seqyard.backend import Tensor, build_by
from seqyard.config.schema import Options
from seqyard.data.batch import Array, Batch
from seqyard.data.shapes import Shapes
from seqyard.decoding.greedy import greedy
from seqyard.errors import InputError
from seqyard.objectives.cross_entropy import RULED_OUT

Features = Mapping[str, Tensor]
State = tuple[Any, ...]


class SequenceModel(keras.Model):
    """Gives logits `[B, T, K, C]` for a batch.

    `features` holds `inputs` (`[B, T, F]` or ids `[B, T]`), `seq_length` `[B]`, and `asked`
    `[B, T, K]`, true at the steps that want an answer. Labels are ids `[B, T, K]`, -1 where there is none.

    Attributes:
        Settings: the model's own options, set under `model:` in YAML.
        kinds: the kinds of task that it serves. For a `stream` it must carry its state.
        feeds_back: whether an output depends on earlier answers. Such a model reads earlier labels
            in `call`, and answers through `start` and `step`, where it sees only its own choices.
        free_sizes: the fields of `Shapes` that no weight depends on, which may differ after training.
        fixed_steps: T, for a model that takes only one length.
        built_from: the arguments of `build_model`, as JSON.
        product_dtype: the type that `training.precision` asks for in large products.
    """

    Settings: ClassVar[type[Options]] = Options
    kinds: ClassVar[tuple[str, ...]] = ("examples",)
    feeds_back: ClassVar[bool] = False
    free_sizes: ClassVar[tuple[str, ...]] = ()
    fixed_steps: int | None = None
    built_from = "{}"

    def __init__(self, shapes: Shapes, settings: Any) -> None:
        super().__init__(dtype="float32")  # Its layers follow `training.precision`.
        self.product_dtype = keras.config.dtype_policy().compute_dtype
        self.shapes = shapes
        self.settings = settings

    @property
    def autograph(self) -> bool:
        """Whether to rewrite Python's `if` and `for` on tensors. No built-in needs that delay."""
        return not type(self).__module__.startswith("seqyard.models.")

    @classmethod
    def misfit(cls, shapes: Shapes, settings: Any, sample: Sequence[Batch]) -> str | None:
        """Why the model cannot learn a task with these shapes and batches, or None if it can."""
        return None

    def require(self, batch: Batch) -> None:
        """Raises `ContractError` unless the model, as it was built, can run on `batch`."""
        self.shapes.require(batch, self.free_sizes)

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        """The logits for whole sequences, and the state after their last step."""
        raise NotImplementedError

    def initial_state(self, batch_size: Tensor) -> State:
        """The state before a sequence begins, for a model that can carry it. Each tensor is `[B, ...]`."""
        return ()

    def start(self, features: Features) -> tuple[Any, State]:
        """What `step` reads of the inputs, and its first state."""
        raise NotImplementedError

    def step(self, memory: Any, t: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
        """The logits `[B, K, C]` of step t, given the answer `previous` `[B, K]` of the step before."""
        raise NotImplementedError

    def measures(self, features: Features) -> dict[str, Tensor]:
        """The model's own figures, `[B]` each. Evaluation reports their means, also by difficulty."""
        return {}

    def heat_maps(self, features: Features, labels: Tensor) -> dict[str, Tensor]:
        """For TensorBoard, how much each output looks at each input, `[B, T, S]`, given its own answers."""
        return {}

    def with_hidden(self, features: Features, state: State) -> tuple[Tensor, Tensor, State]:
        """`call`'s logits, the vectors `[B, T, H]` that they were made from, and the state."""
        raise InputError(f"a cache needs hidden vectors, and {type(self).__name__} has no `with_hidden`.")

    def prime(self, class_counts: Array) -> None:
        """Called before the first training step, where the task knows how often each class occurs."""

    def embedding_tables(self) -> dict[str, Any]:
        """For the projector and for pretrained vectors, the embeddings under `source`, `target` or `text`."""
        return {}

    def for_loss(
        self, features: Features, labels: Tensor, state: State, training: bool
    ) -> tuple[Tensor, Tensor, State]:
        """The logits and the labels that the loss compares, and the next state."""
        logits, state = self(
            features, labels=labels if self.feeds_back else None, state=state, training=training
        )
        return logits, labels, state

    def for_part(
        self, features: Features, labels: Tensor, state: State, all_labels: Tensor
    ) -> tuple[Tensor, Tensor, State]:
        """`for_loss` in training, on some rows of a batch whose labels are `all_labels`."""
        return self.for_loss(features, labels, state, training=True)

    def seeds_of_layers(self) -> list[Any]:
        """The variables that are no weights, which are the states of the seed generators."""
        weights = {id(weight) for weight in self.weights}
        return [variable for variable in self.variables if id(variable) not in weights]

    def batch_seeds(self) -> list[Any]:
        """Those of the seeds whose draws hold for a whole batch, so that all its parts must share them."""
        return []

    def answer(self, features: Features, banned: Sequence[int] = ()) -> Tensor:
        """The ids `[B, T, K]` that the model chooses, with no label in sight; -1 where none is asked."""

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
            return allowed(logits), state

        return greedy(step, first_state, features["asked"])

    def get_config(self) -> dict[str, Any]:
        """For a `.keras` file. It names the model, which must be registered when the file is loaded."""
        return {**json.loads(self.built_from), "shapes": asdict(self.shapes)}

    @classmethod
    def from_config(cls, config: Mapping[str, Any], custom_objects: Any = None) -> "SequenceModel":
        from seqyard.models.registry import build_model

        return build_model(config["model"], Shapes(**config["shapes"]), precision=config["precision"])

    def build(self, *_: Any) -> None:
        """Layers are built by `make_weights`."""

    def make_weights(self) -> None:
        """Builds every layer by running a blank batch."""
        features, labels = self.blank_batch()
        build_by(lambda: self(features, labels=ops.convert_to_tensor(labels), state=self.initial_state(1)))

    def blank_batch(self) -> tuple[dict[str, Any], Any]:
        shapes, steps = self.shapes, 2
        if shapes.features:
            inputs = np.zeros((1, steps, shapes.features), np.float32)
        else:
            inputs = np.zeros((1, steps), np.int32)
        labels = np.zeros((1, steps, shapes.outputs), np.int32)
        asked = np.broadcast_to(np.arange(steps)[:, None] > 0, labels.shape)
        return {"inputs": inputs, "seq_length": np.array([steps], np.int32), "asked": asked}, labels


def previous_labels(labels: Tensor) -> Tensor:
    """`labels` `[B, T, K]` one step late, with -1 at the first step."""
    return ops.pad(labels[:, :-1], [[0, 0], [1, 0], [0, 0]], constant_values=-1)
