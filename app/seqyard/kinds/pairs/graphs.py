"""The search for an answer: whole for a run, and in two graphs for an ONNX export."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from seqyard.config.schema import DecodingSettings
from seqyard.decoding.beam import Beams, Hypotheses, advance, beam_search, first_beams, widened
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
    """The search's beginning, and one step of it. The decoding settings are among their inputs."""

    def begin(features: Features, limits: Tensor, width: Tensor) -> tuple[Any, Any, Beams]:
        steps = ops.shape(features["asked"])[1]
        return *_started(model, features, width), first_beams(limits, steps, width)

    def turn(length_penalty: Tensor, banned: Tensor, memory: Any, t: Tensor, state: Any, beams: Beams) -> Any:
        step, end = partial(model.step, memory), data.target.end
        return advance(step, t, state, Beams(*beams), end=end, length_penalty=length_penalty, banned=[banned])

    def turn_inputs(results: Any) -> list[Any]:
        memory, state, beams = results["begin"]
        return [Spec((), "float32"), _NUMBER, memory, _NUMBER, state, beams]

    return [Graph("begin", begin, lambda _: [_FEATURES, _ROWS, _NUMBER]), Graph("turn", turn, turn_inputs)]


def _started(model: SequenceModel, features: Features, width: Tensor) -> tuple[Any, Any]:
    memory, state = model.start(features)
    return memory if shares_memory(model) else widened(memory, width), widened(state, width)
