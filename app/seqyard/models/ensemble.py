"""Several trained models that answer as one, with the mean of their probabilities.

`seqyard ensemble` makes it. A search feeds every member the ensemble's own choice at each step.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from keras import ops

from seqyard.backend import Tensor
from seqyard.config.schema import Options
from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.building import build_model
from seqyard.models.limits import limits_of
from seqyard.models.outputs import with_places
from seqyard.models.protocols import longest_state, reading_state, shares_memory, with_hidden
from seqyard.models.registry import register_model
from seqyard.objectives.base import Averaging
from seqyard.plugin.registry import Source

# Members must agree in these, each of which changes what the outputs are.
_ALIKE: dict[str, Callable[[Any], object]] = {
    "reading their own earlier answers": lambda model: model.feeds_back,
    "copying from the source": lambda model: getattr(model, "copies", False),
    "pointing at their inputs": lambda model: "classes" in model.free_sizes,
    "the one length that they take": lambda model: model.fixed_steps,
}


class Member(Options):
    run: str  # Where it came from, for people
    model: dict[str, Any]
    source: Source | None
    shapes: Shapes


class EnsembleSettings(Options):
    members: tuple[Member, ...] = ()
    averaging: Averaging = "softmax"


@register_model("ensemble")
class Ensemble(SequenceModel):
    Settings = EnsembleSettings
    kinds = ()  # It serves whichever kind its members do.

    def __init__(self, shapes: Shapes, settings: EnsembleSettings) -> None:
        super().__init__(shapes, settings)
        members = [build_model(one.model, one.shapes, source=one.source) for one in settings.members]
        for what, of in _ALIKE.items():
            if len(set(map(of, members))) > 1:
                raise InputError(f"these models cannot be averaged, as they differ in {what}.")
        first, self.members = members[0], members
        own: Any = self  # Other models have some of these from their class.
        own.feeds_back, own.copies = first.feeds_back, getattr(first, "copies", False)
        own.shares_memory = all(map(shares_memory, members))
        own.free_sizes = tuple(
            size for size in first.free_sizes if all(size in m.free_sizes for m in members)
        )
        own.fixed_steps = first.fixed_steps
        own.longest_state = min(filter(None, map(longest_state, members)), default=None)
        own.features_per_column = next(filter(None, (limits_of(one).column_width for one in members)), None)
        own.is_user_model = any(one.is_user_model for one in members)

    def make_weights(self) -> None:
        self.built = True

    def blank_batch(self, steps: int = 2) -> Any:
        return self.members[0].blank_batch(steps)

    def require(self, batch: Batch) -> None:
        for member in self.members:
            member.require(batch)

    @property
    def extra_inputs(self) -> Sequence[str]:
        return list(dict.fromkeys(name for member in self.members for name in member.extra_inputs))

    def initial_state(self, batch_size: Tensor) -> State:
        return tuple(member.initial_state(batch_size) for member in self.members)

    def reading_state(self, batch_size: Tensor) -> State:
        return tuple(reading_state(member, batch_size) for member in self.members)

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        outputs, state = self._each(lambda one, own: one(features, labels=labels, state=own), state)
        return self._averaged(outputs), state

    def for_loss(
        self, features: Features, labels: Tensor, state: State, training: bool
    ) -> tuple[Tensor, Tensor, State]:
        outputs, scored, state = self._each(
            lambda one, own: one.for_loss(features, labels, own, False), state
        )
        return self._averaged(outputs), scored[0], state

    def start(self, features: Features) -> tuple[Any, State]:
        memory, state = self._each(lambda one, _: one.start(features), ())
        return memory, state

    def step(self, memory: Any, t: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
        both = tuple(zip(memory, state, strict=True))
        logits, state = self._each(lambda one, own: one.step(own[0], t, previous, own[1]), both)
        return self._averaged([with_places(self.shapes, one, 1) for one in logits]), state

    def with_hidden(self, features: Features, state: State) -> tuple[Tensor, Tensor, State]:
        logits, hidden, state = self._each(lambda one, own: with_hidden(one, features, own), state)
        logits = [with_places(self.shapes, one, 2) for one in logits]
        return self._averaged(logits), ops.concatenate(hidden, axis=-1), state

    def _each(self, run: Callable[[Any, Any], Any], state: State) -> list[Any]:
        """Each of `run`'s results, as a tuple over the members."""
        found = map(run, self.members, state or [()] * len(self.members))
        return list(zip(*found, strict=True))

    def _averaged(self, outputs: Sequence[Any]) -> Any:
        if self.settings.averaging == "plain":
            # A tagger's outputs may be a pair with its transitions. Another's lack of them counts as zeros.
            parts = [one if isinstance(one, tuple | list) else (one,) for one in outputs]
            means = [
                sum(one[at] for one in parts if at < len(one)) / len(parts)
                for at in range(max(map(len, parts)))
            ]
            return tuple(means) if len(means) > 1 else means[0]
        logits = [
            ops.cast(one, "float32") / member.temperature
            if member.shapes.calibrated
            else ops.cast(one, "float32")
            for one, member in zip(outputs, self.members, strict=True)
        ]
        if self.settings.averaging == "softmax":
            return _log_mean(list(map(ops.log_softmax, logits)))
        yes, no = (_log_mean([-ops.softplus(sign * one) for one in logits]) for sign in (-1, 1))
        return yes - no


def _log_mean(logs: Sequence[Tensor]) -> Tensor:
    highest = reduce(ops.maximum, logs)
    return highest + ops.log(sum(ops.exp(one - highest) for one in logs)) - math.log(len(logs))
