"""The SavedModel of a task of batches."""

from collections.abc import Callable, Mapping
from typing import Any

from keras import ops

from seqyard.backend import Tensor
from seqyard.config.schema import DecodingSettings
from seqyard.export.savedmodel.base import Signature
from seqyard.kinds.classify.graphs import calibrated
from seqyard.kinds.examples.preprocessor import ExamplePreprocessor
from seqyard.models.answering import greedy_answers
from seqyard.models.base import Features, SequenceModel
from seqyard.models.layers.core import real_steps
from seqyard.models.layers.sequence_batch import SequenceBatch


def signature(model: SequenceModel, data: ExamplePreprocessor, decoding: DecodingSettings) -> Signature:
    return _of_target(model, data) if data.target else _of_step_classes(model)


def _of_step_classes(model: SequenceModel) -> Signature:
    """From a batch's features to the chosen ids and their logits."""
    shapes, free, steps = model.shapes, model.free_sizes, model.fixed_steps
    width = None if "features" in free else shapes.features
    places = [None if "outputs" in free else shapes.outputs] if shapes.has_places else []

    def answers(
        extras: Features, inputs: Tensor, seq_length: Tensor, target_mask: Tensor
    ) -> dict[str, Tensor]:
        inputs = _padding_zeroed(inputs, seq_length)
        scored = (target_mask if places else target_mask[..., None]) > 0  # [B, T, K]
        asked = ops.any(scored, axis=2, keepdims=True) & ops.ones_like(scored)
        features = {**extras, "inputs": inputs, "seq_length": seq_length, "asked": asked}
        ids = greedy_answers(model, features)
        logits = model(features, labels=ids if model.feeds_back else None)[0]
        found = {"ids": ops.where(scored, ids, -1), "logits": ops.cast(logits, "float32")}
        return found if places else {name: value[:, :, 0] for name, value in found.items()}

    return _with_extras(
        model,
        answers,
        {
            "inputs": ([None, steps], "int32") if shapes.tokens else ([None, steps, width], "float32"),
            "seq_length": ([None], "int32"),
            "target_mask": ([None, steps, *places], "float32"),
        },
    )


def _of_target(model: SequenceModel, data: ExamplePreprocessor) -> Signature:
    """From a batch's features to the model's `outputs` and the objective's `predictions`.

    A label also has its `probabilities`.
    """
    shapes, steps = model.shapes, model.fixed_steps

    def answers(extras: Features, inputs: Tensor, seq_length: Tensor) -> dict[str, Tensor]:
        features = {**extras, "inputs": _padding_zeroed(inputs, seq_length), "seq_length": seq_length}
        outputs = ops.cast(model(features)[0], "float32")
        predictions = data.objective.decode(outputs)
        if data.form == "unaligned":
            predictions = ops.where(real_steps(inputs, seq_length), predictions, -1)
        elif data.form == "classes" and ops.ndim(predictions) == ops.ndim(outputs):
            predictions = ops.argmax(predictions, axis=-1)
        found = {"outputs": outputs, "predictions": predictions}
        if data.has_one_label:
            found["probabilities"] = ops.softmax(calibrated(model, outputs))
        return found

    inputs = ([None, steps], "int32") if shapes.tokens else ([None, steps, shapes.features], "float32")
    return _with_extras(model, answers, {"inputs": inputs, "seq_length": ([None], "int32")})


def _with_extras(model: SequenceModel, function: Callable[..., Any], inputs: Mapping[str, Any]) -> Signature:
    """`function(extras, *inputs)`, with one more input for each further feature that the model reads."""
    extras = {name: model.shapes.extras[name] for name in model.extra_inputs}

    def served(*tensors: Tensor) -> Any:
        return function(dict(zip(extras, tensors[len(inputs) :], strict=True)), *tensors[: len(inputs)])

    return Signature(served, {**inputs, **{name: ([None, *s], dtype) for name, (s, dtype) in extras.items()}})


def _padding_zeroed(inputs: Tensor, seq_length: Tensor) -> Tensor:
    return SequenceBatch(inputs, real_steps(inputs, seq_length)).with_pad_value(0).values
