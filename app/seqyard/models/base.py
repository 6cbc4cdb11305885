"""What Seqyard asks of a model."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, ClassVar

import keras
from keras import ops

from seqyard.backend import Tensor
from seqyard.config.schema import Options
from seqyard.data.shapes import Shapes
from seqyard.models.building import build_model
from seqyard.models.hooks import Features as Features
from seqyard.models.hooks import ModelHooks
from seqyard.models.hooks import State as State
from seqyard.plugin.released import model_source


class SequenceModel(ModelHooks):
    """A subclass declares its `Settings`, makes its layers in `__init__`, and writes `call`.

    One that carries state through a stream adds `initial_state`. One that reads its own earlier answers sets
    `feeds_back`, and adds `start` and `step`. All else is optional, and stands in `hooks.py`.

    Attributes:
        Settings: the model's own options, set under `model:` in YAML.
        kinds: the kinds of task that it serves.
        feeds_back: whether an output depends on earlier answers. Such a model reads earlier labels
            in `call`, and answers through `start` and `step`, where it sees only its own choices.
    """

    Settings: ClassVar[type[Options]] = Options
    kinds: ClassVar[tuple[str, ...]] = ("examples",)
    feeds_back: ClassVar[bool] = False
    built_from = "{}"  # The arguments of `build_model`, as JSON

    def __init__(self, shapes: Shapes, settings: Any) -> None:
        super().__init__(dtype="float32")  # Its layers follow `training.precision`.
        self.product_dtype = keras.config.dtype_policy().compute_dtype  # For large matrix products
        self.shapes = shapes
        self.settings = settings
        if shapes.calibrated:  # Fitted at each evaluation. It divides the logits when answering.
            self.temperature = self.add_weight((), "ones", trainable=False, name="temperature")

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        """The outputs for whole sequences, and the state after their last step.

        `features` holds `inputs` (`[B, T, F]` or ids `[B, T]`), `seq_length` `[B]`, and `asked`, which is
        true where an answer is wanted, and those of `shapes.extras`. The objective reads the outputs.
        Unless `shapes.output` gives their shape, they are logits `[B, T, K, C]`, and `labels` are ids
        `[B, T, K]`, -1 where there is none. Logits `[B, T, K*C]` are accepted too.
        """
        raise NotImplementedError

    def initial_state(self, batch_size: Tensor) -> State:
        """The state before a sequence begins, for a model that can carry it. Each tensor is `[B, ...]`."""
        return ()

    def start(self, features: Features) -> tuple[Any, State]:
        """What `step` reads of the inputs, and its first state."""
        raise NotImplementedError

    def step(self, memory: Any, t: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
        """The logits `[B, K, C]` or `[B, K*C]` of step t, given the last answer `previous` `[B, K]`."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        """For a `.keras` file. It names the model, which must be registered when the file is loaded."""
        return {**json.loads(self.built_from), "shapes": asdict(self.shapes)}

    @classmethod
    def from_config(cls, config: Mapping[str, Any], custom_objects: Any = None) -> "SequenceModel":
        source = config.get("source") or model_source(config["model"]["name"])
        model: SequenceModel = build_model(
            config["model"], Shapes(**config["shapes"]), precision=config["precision"], source=source
        )
        return model


def previous_labels(labels: Tensor) -> Tensor:
    """`labels` `[B, T, K]` one step late, with -1 at the first step."""
    return ops.pad(labels[:, :-1], [[0, 0], [1, 0], [0, 0]], constant_values=-1)
