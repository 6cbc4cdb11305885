"""Lets any Keras model from inputs to logits stand in for a `SequenceModel`."""

import inspect
import math
import warnings
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from seqyard.backend import Tensor, all_layers, build_by, with_keras_mask
from seqyard.config.schema import Options
from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.errors import ContractError, InputError
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.layers.core import real_steps

_ACROSS_TIME = (
    keras.layers.Attention,
    keras.layers.Bidirectional,
    keras.layers.GlobalAveragePooling1D,
    keras.layers.GroupQueryAttention,
    keras.layers.MultiHeadAttention,
)


def adapt(make_network: Callable[[Shapes, Any], Any], options: type[Options]) -> type[SequenceModel]:
    """`make_network(shapes, settings)` maps the inputs to logits `[B, T, K*C]` or `[B, T, K, C]`.

    For any other target it gives the outputs that `shapes.output` states, which may be flattened too.
    """

    class Plain(PlainModel):
        Settings = options

        def __init__(self, shapes: Shapes, settings: Any) -> None:
            super().__init__(shapes, settings, make_network(shapes, settings), make_network.__name__)

    return Plain


class PlainModel(SequenceModel):
    """A network that looks ahead is given a Keras mask of the real steps, so that it skips the padding.

    One that takes only one length has shorter inputs padded to it. One with several inputs gets the
    features of their names.
    """

    kinds = ("examples", "classify", "forecast", "series", "tag")

    def __init__(self, shapes: Shapes, settings: Any, network: Any, maker: str) -> None:
        super().__init__(shapes, settings)
        if not isinstance(network, keras.Layer):
            raise InputError(f"{maker} should return a Keras model; found {network!r}.")
        self.network = network
        self.is_user_model = True
        self._maker = maker
        self._features_read = frozenset(keras.tree.flatten(names := _input_names(network)))
        if unknown := self._features_read - {"inputs", "seq_length", *shapes.extras}:
            raise InputError(
                f"{maker} has an input named '{min(unknown)}'. With several inputs, each needs the name of a "
                f"feature: {', '.join(['inputs', 'seq_length', *shapes.extras])}."
            )
        self._arranged: Callable[[Features], Any] = lambda given: keras.tree.map_structure(given.get, names)
        self._needs_mask = any(map(_looks_ahead, all_layers(network)))
        for layer in all_layers(network) if self._needs_mask else []:
            if isinstance(layer, keras.layers.Embedding) and not layer.mask_zero:
                # Keras would drop the mask here, and `mask_zero` would hide the real token 0 as well.
                layer.supports_masking, layer.compute_mask = True, lambda inputs, mask=None: mask
            elif isinstance(layer, keras.layers.RNN | keras.layers.Bidirectional):
                layer.supports_masking = True  # Otherwise only the first of a stack sees the mask.

    def make_weights(self) -> None:
        if self.network.built:
            declared = getattr(self.network, "inputs", None)
            given = self._arranged({name: name for name in self._features_read})
            self.fixed_steps = (
                declared[keras.tree.flatten(given).index("inputs")].shape[1] if declared else None
            )
        else:
            steps = self.shapes.steps or 2
            self._run_blank(steps)
            try:
                self._run_blank(steps + 1)
            except (ValueError, TypeError):  # A layer such as Flatten has tied its weights to the length.
                self.fixed_steps = steps
        self.built = True

    def require(self, batch: Batch) -> None:
        if self.fixed_steps and batch.inputs.shape[1] > self.fixed_steps:
            raise ContractError(
                f"it has {batch.inputs.shape[1]} steps, and {self._maker} was built for at most "
                f"{self.fixed_steps}. For any length, begin it with keras.Input((None, ...))."
            )
        super().require(batch)

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        inputs = ops.convert_to_tensor(features["inputs"])
        batch, steps = ops.shape(inputs)[:2]
        if self.fixed_steps:
            padding = [[0, 0], [0, self.fixed_steps - steps], [0, 0]][: ops.ndim(inputs)]
            inputs = ops.reshape(ops.pad(inputs, padding), (batch, self.fixed_steps, *inputs.shape[2:]))
        if self._needs_mask and "seq_length" in features:
            inputs = with_keras_mask(inputs, real_steps(inputs, features["seq_length"]))
        with warnings.catch_warnings():  # `seqyard check` tells whether a dropped mask does any harm.
            warnings.filterwarnings("ignore", "Layer .* was passed an input with a mask")
            logits = self.network(self._arranged({**features, "inputs": inputs}), training=training)
        shapes, leading = self.shapes, 2 - self.shapes.pooled
        wanted = (shapes.outputs, shapes.classes) if shapes.output is None else shapes.output
        found = tuple(logits.shape[leading:])  # A graph may not know every size.
        if ops.ndim(logits) < leading or (None not in found and found not in (wanted, (math.prod(wanted),))):
            flat = f"[B, {'T, ' * (leading - 1)}{math.prod(wanted)}]"
            raise InputError(
                f"{self._maker} gives logits of the shape {list(logits.shape)}; "
                f"wanted {' or '.join(dict.fromkeys([flat, shapes.output_shape_text()]))}."
            )
        logits = logits[:, :steps] if self.fixed_steps and not shapes.pooled else logits
        return ops.reshape(logits, (*ops.shape(logits)[:leading], *wanted)), ()

    def _run_blank(self, steps: int) -> None:
        features, _ = self.blank_batch(steps)
        build_by(lambda: self(features))


def _input_names(network: Any) -> Any:
    """The features that it takes, in the structure in which it takes them."""
    declared = getattr(network, "inputs", None) if network.built else None
    if declared and isinstance(getattr(network, "input", None), dict):
        return {key: key for key in network.input}
    return [tensor.name for tensor in declared] if declared and len(declared) > 1 else "inputs"


def _looks_ahead(layer: Any) -> bool:
    """Whether padding on the right could reach an earlier output of a layer that takes a mask."""
    if isinstance(layer, keras.layers.RNN):
        return bool(layer.go_backwards or not layer.return_sequences)
    is_users = not type(layer).__module__.startswith("keras.")
    return isinstance(layer, _ACROSS_TIME) or (
        is_users and "mask" in inspect.signature(layer.call).parameters
    )
