"""The base class of all models. What only some can do is in `protocols.py`."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, ClassVar

import keras
from keras import ops

from seqyard.backend import Tensor, free_shapes
from seqyard.config.schema import Options
from seqyard.data.batch import Array, Batch
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.models.blank import blank_batch, build_layers
from seqyard.models.building import build_model
from seqyard.models.limits import limits_of
from seqyard.models.outputs import as_pair, with_places
from seqyard.models.predicting import predicted_outputs
from seqyard.models.protocols import Features as Features
from seqyard.models.protocols import State as State
from seqyard.plugin.registry import unrecorded_model_source


class SequenceModel(keras.Model):
    """A subclass declares its `Settings`, makes its layers in `__init__`, and writes `call`.

    One that carries state through a stream adds `initial_state`. One that reads its own earlier answers sets
    `feeds_back`, and adds `start` and `step`. The rest has defaults that suit most models.

    Attributes:
        Settings: the model's own options, set under `model:` in YAML.
        kinds: the kinds of task that it serves.
        feeds_back: whether an output depends on earlier answers. Such a model reads earlier labels
            in `call`, and answers through `start` and `step`, where it sees only its own choices.
        free_sizes: the fields of `Shapes` that no weight depends on, which may differ after training.
        fixed_steps: T, for a model that takes only one length.
        is_user_model: whether it runs code that is not Seqyard's. Such code may use Python's `if` on
            tensors, read the padding or need certain lengths, so it is traced and checked with more care.
    """

    Settings: ClassVar[type[Options]] = Options
    kinds: ClassVar[tuple[str, ...]] = ("examples",)
    feeds_back: ClassVar[bool] = False
    free_sizes: ClassVar[tuple[str, ...]] = ()
    fixed_steps: int | None = None
    built_from = "{}"  # The arguments of `build_model`, as JSON

    def __init__(self, shapes: Shapes, settings: Any) -> None:
        super().__init__(dtype="float32")  # Its layers follow `training.precision`.
        self.product_dtype = keras.config.dtype_policy().compute_dtype  # For large matrix products
        self.shapes = shapes
        self.settings = settings
        self.is_user_model = not type(self).__module__.startswith("seqyard.models.")
        self._features_read: frozenset[str] = frozenset()
        if shapes.calibrated:  # Fitted at each evaluation. It divides the logits when answering.
            self.temperature = self.add_weight((), "ones", trainable=False, name="temperature")

    @abstractmethod
    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        """The outputs for whole sequences, and the state after their last step.

        `features` holds `inputs` (`[B, T, F]` or ids `[B, T]`), `seq_length` `[B]`, and `asked`, which is
        true where an answer is wanted, and those of `shapes.extras`. The objective reads the outputs.
        Unless `shapes.output` gives their shape, they are logits `[B, T, K, C]`, and `labels` are ids
        `[B, T, K]`, -1 where there is none. Logits `[B, T, K*C]` are accepted too.
        """

    def initial_state(self, batch_size: Tensor) -> State:
        """The state before a sequence begins, for a model that can carry it. Each tensor is `[B, ...]`."""
        return ()

    def start(self, features: Features) -> tuple[Any, State]:
        """The `memory` that `step` reads, and its first state."""
        return features["inputs"], self.initial_state(ops.shape(features["inputs"])[0])

    def step(self, memory: Any, t: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
        """The logits `[B, K, C]` or `[B, K*C]` of step t, given the last answer `previous` `[B, K]`."""
        if self.feeds_back:
            raise InputError(f"{type(self).__name__} sets feeds_back, so it needs its own `step`.")
        logits, state = self({"inputs": ops.take(memory, t, axis=1)[:, None]}, state=state)
        return logits[:, 0], state

    def heat_maps(self, features: Features, labels: Tensor) -> dict[str, Tensor]:
        """For TensorBoard, how much each output looks at each input, `[B, T, S]`, given its own answers."""
        return {}

    def for_loss(
        self, features: Features, labels: Tensor, state: State, training: bool
    ) -> tuple[Tensor, Tensor, State]:
        """The outputs and the labels that the objective compares, and the next state."""
        outputs, state = self(
            features, labels=labels if self.feeds_back else None, state=state, training=training
        )
        return outputs, labels, state

    @classmethod
    def why_unsupported(cls, shapes: Shapes, settings: Any, sample: Sequence[Batch]) -> str | None:
        """Why the model cannot learn a task with these shapes and batches, or None if it can."""
        return None

    def require(self, batch: Batch) -> None:
        """Raises `ContractError` unless the model, as it was built, can run on `batch`."""
        limits_of(self).require(self.shapes, batch)

    def blank_batch(self, steps: int = 2) -> tuple[dict[str, Any], Any]:
        """The features and labels of one example. A model that reads other features adds them."""
        return blank_batch(self.shapes, steps)

    def make_weights(self) -> None:
        """Builds every layer by running a blank batch."""
        self._features_read = build_layers(self)

    @property
    def extra_inputs(self) -> Sequence[str]:
        """Those of `shapes.extras` that `call` looks up."""
        return [name for name in self.shapes.extras if name in self._features_read]

    @property
    def free_shapes(self) -> bool:
        """Whether a batch of a new shape costs no compiling."""
        return free_shapes()

    # The rest are Keras's.

    def predict(self, x: Any, batch_size: int | None = None, verbose: Any = 0) -> Array:
        """The outputs for an array of inputs, or for features as a batch has them. See docs/loop.md."""
        return predicted_outputs(self, x, batch_size or 32)

    def predict_on_batch(self, x: Any) -> Array:
        return self.predict(x)

    def __call__(self, *arguments: Any, **keywords: Any) -> tuple[Any, State]:
        outputs, state = as_pair(self, "call", super().__call__(*arguments, **keywords))
        return with_places(self.shapes, outputs, 2), state

    def build(self, *_: Any) -> None:
        """Layers are built by `make_weights`."""

    def get_config(self) -> dict[str, Any]:
        """For a `.keras` file. It names the model, which must be registered when the file is loaded."""
        return {**json.loads(self.built_from), "shapes": asdict(self.shapes)}

    @classmethod
    def from_config(cls, config: Mapping[str, Any], custom_objects: Any = None) -> "SequenceModel":
        source = config.get("source") or unrecorded_model_source(config["model"]["name"])
        model: SequenceModel = build_model(
            config["model"], Shapes(**config["shapes"]), precision=config["precision"], source=source
        )
        return model


def previous_labels(labels: Tensor) -> Tensor:
    """`labels` `[B, T, K]` one step late, with -1 at the first step."""
    return ops.pad(labels[:, :-1], [[0, 0], [1, 0], [0, 0]], constant_values=-1)
