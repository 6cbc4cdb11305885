"""The search for an answer: whole for a run, and the model's part of it for an ONNX export."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from seqyard.config.schema import DecodingSettings
from seqyard.decoding.beam import Candidates, Hypotheses, beam_search, continued, widened
from seqyard.kinds.graphs import Graph, Spec
from seqyard.kinds.pairs.preprocessor import PairPreprocessor
from seqyard.lazy import Tensor, ops
from seqyard.models.protocols import shares_memory

if TYPE_CHECKING:
    from seqyard.models.base import Features, SequenceModel

_IDS, _ROWS, _NUMBER = Spec((None, None)), Spec((None,)), Spec(())
# `asked` `[B, T, 1]` only gives the most steps T that an answer may take.
_FEATURES = {"inputs": _IDS, "seq_length": _ROWS, "copy_ids": _IDS, "asked": Spec((None, None, 1), "bool")}


def whole_search(
    model: SequenceModel, data: PairPreprocessor, decoding: DecodingSettings
) -> Callable[[Features, Tensor], Hypotheses]:
    def hypotheses(features: Features, limits: Tensor) -> Hypotheses:
        memory, state = _started(model, features, decoding.beam)
        return beam_search(
            model.step,
            state,
            limits,
            ops.shape(features["asked"])[1],
            width=decoding.beam,
            end=data.target.end,
            length_penalty=decoding.length_penalty,
            banned=() if decoding.allow_unknown else (data.target.unknown,),
            memory=(memory,),
            drops_rows=model.free_shapes,
        )

    return hypotheses


def search_graphs(model: SequenceModel, data: PairPreprocessor) -> list[Graph]:
    """Reading the sources, and the candidates for one more token."""

    def start(features: Features, width: Tensor) -> tuple[Any, Any]:
        return _started(model, features, width)

    def step(
        memory: Any, t: Tensor, state: Any, parents: Tensor, last: Tensor, wanted: Tensor
    ) -> tuple[Candidates, Any]:
        return continued(partial(model.step, memory), t, state, parents, last, wanted, data.target.end)

    def step_inputs(results: Any) -> list[Any]:
        memory, state = results["start"]
        return [memory, _NUMBER, state, _IDS, _IDS, _NUMBER]

    return [Graph("start", start, lambda _: [_FEATURES, _NUMBER]), Graph("step", step, step_inputs)]


def _started(model: SequenceModel, features: Features, width: Tensor) -> tuple[Any, Any]:
    memory, state = model.start(features)
    return memory if shares_memory(model) else widened(memory, width), widened(state, width)
