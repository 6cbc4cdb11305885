"""Refusing tables whose times would fit on the clock, but would be misread there."""

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.values import Where
from seqyard.data.values.times import Times, TimeStyle
from seqyard.errors import InputError
from seqyard.kinds.forecast.clock import YEAR, Clock, gaps_of

_MOST_STRAYS = 3
_FEWEST_OTHERS = 5


def require_same_kind(times: Times, clock: Clock, trained: TimeStyle | None, cell: Where) -> None:
    """A change of calendar or of time zone would put the season out of step."""
    style = times.style
    if style.are_dates == (clock.unit == "number"):
        had = "numbers" if style.are_dates else "dates"
    elif trained and _is_fiscal(style) != _is_fiscal(trained):
        had = "fiscal years" if _is_fiscal(trained) else "calendar years"
    elif trained and "day" in clock.periods() and not clock.open and _lacks_offset(style, trained):
        had = "offsets from UTC" if style.offset is None else "no offsets from UTC"
    else:
        return
    raise InputError(
        f"{cell(0)} is not like the training data's times, which had {had}. Write it as they were."
    )


def require_same_step(values: Array, series: Array, clock: Clock, cell: Where) -> None:
    """Weekly totals are not days with gaps. `series` `[N]` numbers the series of the times `values`."""
    order = np.argsort(series, kind="stable")
    each = np.split(order, np.flatnonzero(np.diff(series[order])) + 1)
    # Among many sparse series, a few gaps of one may be equal by chance.
    for rows, fewest in [(order, 2), *((own, 8) for own in each if len(each) > 1 and len(own) > 8)]:
        gaps = gaps_of(values[rows], series[rows]) / clock.length
        if len(gaps) < fewest:
            continue
        usual = np.median(gaps)
        if (gaps.min() > 1.5 * clock.shortest_gap or usual < 0.6) and np.mean(
            np.abs(gaps / usual - 1) < 0.12
        ) > 0.6:
            own = Clock.through(values[rows], series[rows], clock.unit != "number")
            raise InputError(
                f"{cell(rows[0])} is in a series whose rows are {own} apart, and the model's rows are "
                f"{clock} apart. Give it rows of that step, or train a model on these."
            )


def require_no_stray(positions: Array, clock: Clock, cell: Where, either_end: bool) -> None:
    """A mistyped year puts a row far from all others. The forecast would then begin after that row."""
    year = np.inf if clock.unit == "number" else YEAR / clock.length * clock.slots / clock.cycle
    for sign in (1, -1)[: 1 + either_end]:
        times = np.unique(sign * positions)
        gaps = np.diff(times)
        for others in range(max(_FEWEST_OTHERS, len(times) - _MOST_STRAYS), len(times)):
            span = times[others - 1] - times[0]
            far = max(min(span, 0.8 * year) if sign == 1 else span, 10 * gaps[: others - 1].max())
            if gaps[others - 1] > far:
                stray, nearest = (
                    int((sign * positions == times[at]).argmax()) for at in (others, others - 1)
                )
                raise InputError(
                    f"{cell(stray)} is far from the other rows, of which the nearest is {cell(nearest)}. "
                    "Correct its time, or remove the row."
                )


def _is_fiscal(style: TimeStyle) -> bool:
    return style.weeks == "retail" or not (style.label is None or style.label.startswith("{year}-W"))


def _lacks_offset(style: TimeStyle, trained: TimeStyle) -> bool:
    return (style.offset is None) != (trained.offset is None) and bool(style.offset or trained.offset)
