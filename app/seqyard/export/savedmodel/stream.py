"""The SavedModel of a language model."""

from keras import ops

from seqyard.backend import Tensor
from seqyard.config.schema import DecodingSettings
from seqyard.export.savedmodel.base import Signature
from seqyard.kinds.stream.preprocessor import StreamPreprocessor
from seqyard.models.base import SequenceModel
from seqyard.objectives.base import RULED_OUT


def signature(model: SequenceModel, data: StreamPreprocessor, decoding: DecodingSettings) -> Signature:
    """From token ids to the next token at each step."""

    def next_tokens(inputs: Tensor) -> dict[str, Tensor]:
        batch, steps = ops.shape(inputs)
        asked = ops.ones_like(inputs, "bool")[..., None]
        features = {"inputs": inputs, "seq_length": ops.full((batch,), steps, "int32"), "asked": asked}
        logits = ops.cast(model(features, state=model.initial_state(batch))[0][:, :, 0], "float32")
        banned = ops.any(ops.arange(ops.shape(logits)[-1])[:, None] == data.banned_answers, axis=1)
        return {"ids": ops.argmax(ops.where(banned, RULED_OUT, logits), axis=-1), "logits": logits}

    return Signature(
        next_tokens, {"inputs": ([None, model.fixed_steps], "int32")}, notes=["It takes token ids."]
    )
