"""A model's outputs for a few made-up inputs. They are saved with its weights, to notice changed code."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import keras
import numpy as np
from keras import ops

from seqyard.backend import Tensor, all_layers, for_few_calls
from seqyard.data.batch import Array, Arrays, Batch
from seqyard.models.base import SequenceModel
from seqyard.models.building import build_model
from seqyard.models.outputs import sample_batch, with_places
from seqyard.plugin.adapters import preserved_random_state

_ROWS, _STEPS = 2, 4
_MOST_VALUES = 2048  # Of each output
_RULED_OUT = 1e8  # A larger value stands for an infinity.
# The share by which an output may differ, by the coarsest type that a layer asks for
_TOLERANCES = {"float32": 1e-3, "float16": 0.05, "bfloat16": 0.3}
# A user's model may magnify rounding errors, or draw random numbers. So its outputs may differ by `_MARGIN`
# times as much as they do once the weights are multiplied by `_NUDGE`, which is about what rounding does.
_NUDGE, _MARGIN = 1 + 2**-20, 50


class Prober:
    """Records a model's probe, which is a mapping of arrays, and compares the model with a stored one.

    A probe holds its own inputs, so it does not depend on how a later release would make them up. It is
    always run in float32.
    """

    def __init__(self, model: SequenceModel, validation: Sequence[Batch] = ()) -> None:
        self._given = model
        self._validation = validation

    def record(self) -> dict[str, Array]:
        inputs = _made_up(self._given, self._validation)
        outputs, *nudged = self._outputs(inputs, (1.0, _NUDGE) if self._given.is_user_model else (1.0,))
        least = max(_TOLERANCES.get(layer.compute_dtype, 0) for layer in all_layers(self._model))
        return {
            **{f"input_{number}": values for number, values in enumerate(inputs.values())},
            "names": np.array(json.dumps(list(inputs)), "S"),
            "outputs": np.concatenate(outputs),
            "sizes": np.array([len(values) for values in outputs]),
            "tolerance": np.array(max([least, *(_MARGIN * _difference(outputs, one) for one in nudged)])),
        }

    def excess(self, probe: Arrays) -> float | None:
        """By what share the model's outputs differ from the probe's, if that is more than its tolerance."""
        names = json.loads(probe["names"].item())
        (found,) = self._outputs({name: probe[f"input_{number}"] for number, name in enumerate(names)})
        difference = _difference(np.split(probe["outputs"], np.cumsum(probe["sizes"])[:-1]), found)
        return difference if difference > probe["tolerance"] else None

    @cached_property
    def _model(self) -> SequenceModel:
        """The model, or its twin in float32."""
        given = self._given
        if given.product_dtype == "float32":
            return given
        built = json.loads(given.built_from)
        with preserved_random_state():
            twin: SequenceModel = build_model(built["model"], given.shapes, source=built["source"])
        return twin

    @cached_property
    def _run(self) -> Any:
        return for_few_calls(self._runs, self._model.variables)

    def _outputs(self, inputs: Arrays, scales: Sequence[float] = (1.0,)) -> list[list[Array]]:
        if self._model is not self._given:
            self._model.set_weights(self._given.get_weights())
        runs = self._run(dict(inputs), [np.float32(scale) for scale in scales])
        return [list(map(_thinned, keras.tree.flatten(outputs))) for outputs in runs]

    def _runs(self, inputs: Mapping[str, Tensor], scales: Sequence[Tensor]) -> list[Any]:
        """The outputs with the weights multiplied by each scale. The scope keeps every variable as it is."""
        model, runs = self._model, list[Any]()
        values = [(variable, ops.convert_to_tensor(variable)) for variable in model.variables]
        trained = [weight for weight in model.trainable_weights if keras.backend.is_float_dtype(weight.dtype)]
        with keras.StatelessScope(values):
            for scale in scales:
                for weight in trained if runs else []:
                    weight.assign(weight * ops.cast(scale, weight.dtype))
                runs.append(_all_outputs(model, inputs))
        return runs


def _all_outputs(model: SequenceModel, inputs: Mapping[str, Tensor]) -> list[Any]:
    """Those of each method that answering relies on."""
    features, labels = {name: inputs[name] for name in inputs if name != "labels"}, inputs["labels"]
    given = labels if model.feeds_back else None
    outputs, state = model(features, labels=given, state=model.initial_state(_ROWS))
    found = [outputs]
    if model.shapes.carries_state:
        found.append(model(features, labels=given, state=state)[0])
    if model.feeds_back:
        memory, state = model.start(features)
        for t, previous in enumerate([ops.full_like(labels[:, 0], -1), labels[:, 0]][: labels.shape[1]]):
            logits, state = model.step(memory, ops.convert_to_tensor(t, "int32"), previous, state)
            found.append(with_places(model.shapes, logits, 1))
    return found


def _made_up(model: SequenceModel, validation: Sequence[Batch]) -> dict[str, Array]:
    """Features and `labels`. They have no padding, where a GPU's recurrent layers give other outputs.

    A user's model may need a certain length, so it gets one that the validation split has.
    """
    shapes, rng = model.shapes, np.random.default_rng(0)
    known = sample_batch(validation).inputs.shape[1] if validation else shapes.steps or 2 * _STEPS
    blank, labels = model.blank_batch(model.fixed_steps or (known if model.is_user_model else _STEPS))
    inputs = {name: np.repeat(values, _ROWS, axis=0) for name, values in {**blank, "labels": labels}.items()}
    for name, values in inputs.items():
        if values.dtype.kind == "f":  # Above 0, for a model that takes their logarithm
            values[:] = rng.uniform(0.1, 1, values.shape)
        elif name == "inputs" and shapes.tokens:
            values[:] = rng.integers(shapes.tokens, size=values.shape)
    classes = min(shapes.classes, labels.shape[1]) if "classes" in model.free_sizes else shapes.classes
    inputs["labels"][:] = rng.integers(max(1, classes), size=inputs["labels"].shape)
    return inputs


def _thinned(outputs: Any) -> Array:
    values = np.asarray(outputs, np.float32).ravel()
    return values[np.linspace(0, len(values) - 1, min(len(values), _MOST_VALUES), dtype=int)]


def _difference(wanted: Sequence[Array], found: Sequence[Array]) -> float:
    """The largest difference of a value, as a share of its own size plus its output's usual size."""
    if list(map(len, wanted)) != list(map(len, found)):
        return np.inf
    largest = 0.0
    for both in zip(wanted, found, strict=True):
        then, now = np.clip(
            np.nan_to_num(np.array(both, np.float64), nan=_RULED_OUT), -_RULED_OUT, _RULED_OUT
        )
        sizes = np.abs(then)
        usual = sizes[sizes < _RULED_OUT].sum() / max(1, np.count_nonzero(sizes < _RULED_OUT))
        largest = max(largest, np.max(np.abs(now - then) / (sizes + usual + 1e-6), initial=0))
    return float(largest)
