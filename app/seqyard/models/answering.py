"""Choosing a class at each step, with no label in sight."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from seqyard.decoding.greedy import greedy
from seqyard.lazy import Tensor, ops
from seqyard.models.outputs import with_places
from seqyard.models.protocols import ChoosesAnswers, Features, State
from seqyard.objectives.base import RULED_OUT

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel


def greedy_answers(model: "SequenceModel", features: Features, banned: Sequence[int] = ()) -> Tensor:
    if issubclass(type(model), ChoosesAnswers):  # By its class, since a layer may be called `answer` too
        return model.answer(features, banned)
    return likeliest_ids(model, features, banned)


def likeliest_ids(model: "SequenceModel", features: Features, banned: Sequence[int] = ()) -> Tensor:
    """The likeliest ids `[B, T, K]` that are not `banned`, and -1 where none is asked."""

    def allowed(logits: Tensor) -> Tensor:
        for index in banned:
            logits = ops.where(ops.equal(ops.arange(ops.shape(logits)[-1]), index), RULED_OUT, logits)
        return logits

    if not model.feeds_back:
        logits, _ = model(features, state=model.initial_state(ops.shape(features["inputs"])[0]))
        return ops.where(features["asked"], ops.cast(ops.argmax(allowed(logits), axis=-1), "int32"), -1)
    memory, first_state = model.start(features)

    def step(t: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
        logits, state = model.step(memory, t, previous, state)
        return allowed(with_places(model.shapes, logits, 1)), state

    return greedy(step, first_state, features["asked"])
