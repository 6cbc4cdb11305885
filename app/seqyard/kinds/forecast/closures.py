"""Finding the times at which a series has no rows, week after week or year after year."""

import numpy as np

from seqyard.data.batch import Array

_RARE = 0.1  # A shop that opens on fewer of its Sundays than this is closed on Sundays.
_CHANCE = 0.01  # Of taking any times that are missing at random for a closure


def closed_slots(steps: Array, cycle: int, day: int = 1, searched: int = 1) -> Array:
    """`[cycle]`, true at each remainder of `steps` that does not occur, where that cannot be chance.

    `steps` are the positions that have a value. `day` is a day in steps: nights show sooner than weekends.
    The more series are `searched`, the more evidence each needs.
    """
    steps = np.unique(steps)
    closed = np.zeros(cycle, bool)
    for length in dict.fromkeys((day, cycle)):
        spanned = np.arange(steps[0], steps[-1] + 1)
        spanned = spanned[~closed[spanned % cycle]]
        has_value = np.isin(spanned, steps)
        passed = np.bincount(spanned % length, minlength=length)
        seen = np.bincount(spanned[has_value] % length, minlength=length)
        is_recent = has_value & (spanned > steps[-1] - 2 * length)
        has_opened = np.bincount(spanned[is_recent] % length, minlength=length) == 2
        is_rare = (seen <= _RARE * passed) & ~has_opened
        missing = ((passed - seen)[~is_rare].sum() + 0.1) / (passed[~is_rare].sum() + 1)  # At the other times
        # A bound on the log of the binomial probability that so few of a slot's times have a value
        chance = seen * np.log(passed + 1) + (passed - seen) * np.log(missing)
        is_closed = is_rare & (passed >= 2) & (chance < np.log(_CHANCE / length / searched))
        if not is_rare.all():
            closed |= np.tile(is_closed, cycle // length)
    return closed


def closed_ahead(closed: Array, positions: Array, observed: Array, horizon: int) -> Array:
    """`[B, H]`, true at the steps that get no forecast.

    `closed` `[B, cycle]` has each series' closed slots, and `observed` `[B, L]` which of the steps before
    `positions` have a value. A slot that had a value when it last came round has opened again.
    """
    cycle, steps = closed.shape[1], np.arange(horizon)
    last_cycle = np.pad(observed, [(0, 0), (cycle, 0)])[:, -cycle:]
    slots = (positions[:, None] + steps) % cycle
    return np.asarray(np.take_along_axis(closed, slots, axis=1) & ~last_cycle[:, steps % cycle])
