"""The method that each `params.version` stands for. A run, its config and a sweep keep their own."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Method(NamedTuple):
    """The defaults are today's."""

    has_mean: bool = True  # Without it there are three quantiles, and the loss is in z-scores.
    suits_short_series: bool = True  # The sizes and the windows make use of a series' first rows.
    sizes_constants: bool = True  # A constant column is scaled by its size, and not by 1.
    aligns_series: bool = True  # It heeds whether series end together, and what their absent rows mean.
    has_doubts: bool = True  # `hybrid` trusts a short history, a short table and a few horizons less.
    shortened: float = 0.1  # The share of training windows that lose some history, to teach what that costs
    least_reach: float = 0.5  # How far into a common validation period most series must go on
    slack: float = 0.01  # The share of the validation loss that may be given up for a truer coverage
    pace: int = 30  # Training takes this many steps, times the root of the steps in an epoch.
    fewest_validated: int = 500  # Windows
    most_validated: int = 5000  # Windows times targets


_METHODS = {
    1: Method(
        has_mean=False,
        suits_short_series=False,
        sizes_constants=False,
        aligns_series=False,
        has_doubts=False,
        shortened=0.0,
        slack=0.0,
        pace=50,
        fewest_validated=100,
        most_validated=30_000,
    ),
    2: Method(has_doubts=False, least_reach=0.0, slack=0.0),
    3: Method(),
}


def method_of(version: int, fitted: Mapping[str, Any]) -> Method:
    """A run that starts from another's model has a mean if that has one, whatever its own `version`."""
    if "sizes" not in fitted:
        return _METHODS[version]
    return _METHODS[max(version, 2) if "quantiles" in fitted else 1]
