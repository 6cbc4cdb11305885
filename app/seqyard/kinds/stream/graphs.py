"""The graphs of a language model."""

from __future__ import annotations

from typing import TYPE_CHECKING

from seqyard.kinds.aligned import answer_graph
from seqyard.kinds.graphs import Graph, Spec
from seqyard.kinds.stream.preprocessor import StreamPreprocessor
from seqyard.lazy import Tensor, ops
from seqyard.models.protocols import reading_state

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel, State


def graphs(model: SequenceModel, data: StreamPreprocessor) -> list[Graph]:
    def first_state(batch_size: Tensor) -> State:
        return reading_state(model, batch_size)

    def read(inputs: Tensor, labels: Tensor, state: State) -> tuple[Tensor, Tensor, State]:
        """The losses of `labels` `[B, T]`, the first row's last logits, and the state.

        Generation needs no losses, so it gives `labels` no rows.
        """
        logits, state = model({"inputs": inputs}, state=state)  # [B, T, 1, V]
        scored = ops.cast(logits[: ops.shape(labels)[0]], "float32")
        logs = ops.reshape(ops.log_softmax(scored), (-1,))
        places = ops.reshape(ops.arange(ops.size(labels), dtype="int32"), ops.shape(labels))
        losses = -ops.take(logs, places * logits.shape[-1] + ops.maximum(labels, 0))
        losses = ops.reshape(losses, ops.shape(labels))  # JAX flattens an empty result.
        return ops.where(labels >= 0, losses, 0.0), logits[0, -1, 0], state

    ids = Spec((None, None))
    return [
        answer_graph(model, data.banned_answers),
        Graph("reading_state", first_state, lambda _: [Spec(())]),
        Graph("read", read, lambda earlier: [ids, ids, earlier["reading_state"]]),
    ]
