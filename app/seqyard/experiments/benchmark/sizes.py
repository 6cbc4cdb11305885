"""A model's size: the width that gives it a number of weights, and how much state it carries."""

import math
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from seqyard.errors import InputError
from seqyard.lazy import backend, ops, tree
from seqyard.resources import spare_memory

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel

TOLERANCE = 0.1
_CLOSE = 0.04  # A round width that comes this near is preferred, as it is quicker and divides into heads.
_REACH = 32  # How far to look for a width that a model accepts
_WIDEST_WINDOW = 1024  # Steps
_BYTES = 28  # For each weight in training


def is_near(weights: int, wanted: int, tolerance: float = TOLERANCE) -> bool:
    return abs(weights - wanted) <= tolerance * wanted


def matched_width(count: Callable[[int], int], start: int, wanted: int) -> tuple[int, int]:
    """The width whose `count` of weights is nearest to `wanted`, and that count.

    Building a model takes a moment, so it follows the secant on a log scale, and tries only a few.
    """
    if _BYTES * wanted > (spare := spare_memory()):
        raise InputError(f"{wanted:,} weights are too many to train in {spare / 1e9:.1f} GB of memory.")
    found = {start: count(start)}

    @cache
    def accepts(units: int) -> bool:
        try:
            found[units] = found.get(units) or count(units)
        except Exception:  # A user's layer may fail in any way at a width that its heads do not divide.
            return False
        return True

    def nearest() -> list[int]:
        return sorted(found, key=lambda units: abs(math.log(found[units] / wanted)))

    def guess() -> float:
        best, *others = nearest()
        other = next((units for units in others if found[units] != found[best]), None)
        power = math.log(found[other] / found[best]) / math.log(other / best) if other else 2
        return float(best * min(8, (wanted / found[best]) ** (1 / max(power, 0.25))))

    for step in (8, 4, 1):
        while not is_near(found[best := nearest()[0]], wanted, _CLOSE):
            aim = guess()
            widths = range(max(1, int(aim - _REACH) // step) * step, int(aim + _REACH), step)
            tried = set(found)
            closest = next(filter(accepts, sorted(widths, key=lambda units: abs(units - aim))), best)
            if closest in tried:
                break
            if len(set(found.values())) == 1:  # The width changes nothing.
                return best, found[best]
    return best, found[best]


def state_size(model: "SequenceModel") -> tuple[int | None, int]:
    """The numbers that it carries for one sequence, if it carries any, and how many each step adds."""

    @cache
    def after(steps: int) -> int:
        features, labels = tree.map_structure(ops.convert_to_tensor, model.blank_batch(steps))
        state: list[Any] = []
        backend.build_by(lambda: state.append(model.for_loss(features, labels, first, training=False)[2]))
        return sum(math.prod(part.shape) for part in tree.flatten(state))

    if not tree.flatten(first := model.initial_state(1)):
        return None, 0
    # A state may grow only until it has filled a window.
    steps = 2 if after(2) == after(3) else _WIDEST_WINDOW
    growth = after(steps + 1) - after(steps)
    return after(steps) - steps * growth, growth
