"""`Model.predict` for a `SequenceModel`, whose `call` takes features and also returns a state."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from keras import ops

from seqyard.backend import Tensor
from seqyard.data.batch import Array, Batch
from seqyard.errors import ContractError, InputError
from seqyard.models.answering import greedy_answers
from seqyard.models.compiling import compile_for
from seqyard.models.protocols import Features
from seqyard.plugin.contract import read_inputs, to_unlabelled

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel

_NEEDS_MORE = {
    "classify": "reads features of the text, and not only its ids. Use run.predict(texts) or run.answers",
    "forecast": "works on scaled windows of a table. Use run.forecast(table)",
    "pairs": "writes its answer by a search. Use run.predict(texts)",
    "series": "reads scaled values. Use run.predict(array)",
    "tag": "gives scores that a CRF has yet to decode. Use run.predict(texts)",
}


def predicted_outputs(model: "SequenceModel", x: Any, batch_size: int) -> Array:
    shapes = model.shapes
    if reason := _NEEDS_MORE.get(shapes.kind):
        raise InputError(f"model.predict takes no arrays for '{shapes.kind}', as such a model {reason}.")
    try:
        batch = _as_batch(model, x if isinstance(x, Mapping) else {"inputs": x})
        model.require(batch)
    except ContractError as error:
        raise InputError(f"model.predict cannot take this batch: {error}") from None
    untracked: Any = vars(model)
    if "_predict" not in untracked:
        untracked["_predict"] = compile_for(model, partial(_outputs, model))
    parts = (batch.rows(slice(at, at + batch_size)) for at in range(0, len(batch), batch_size))
    outputs = np.concatenate([untracked["_predict"](part.features()) for part in parts])
    return outputs[:, :, 0] if shapes.has_step_classes and not shapes.has_places else outputs


def _as_batch(model: "SequenceModel", features: Mapping[str, Any]) -> Batch:
    shapes = model.shapes
    if not shapes.has_step_classes:
        x = read_inputs(features)
        size = x["inputs"].shape[: 2 - shapes.pooled]
        return Batch(x, {"labels": np.zeros(size, np.int32)}, {"labels": np.ones(size, np.float32)})
    if model.feeds_back and shapes.has_gaps and features.get("target_mask") is None:
        raise ContractError(
            "the model reads its own answers, so it must know which steps want one. Give "
            '{"inputs": ..., "target_mask": ...}, as the task does.'
        )
    return to_unlabelled(features, shapes.outputs, shapes.has_places)


def _outputs(model: "SequenceModel", features: Features) -> Tensor:
    labels = greedy_answers(model, features) if model.feeds_back else None
    state = model.initial_state(ops.shape(features["inputs"])[0])
    return ops.cast(model(features, labels=labels, state=state)[0], "float32")
