"""Pictures of forecasts and of a backtest, as files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from seqyard.errors import InputError
from seqyard.kinds.forecast.backtest import METHODS, Window
from seqyard.kinds.protocols import ForecastPlot
from seqyard.reporting.pictures import draw_forecast, quiet_font_search

_FORMATS = (".png", ".svg", ".pdf")
_SERIES_SHOWN = 5


def picture_path(path: Path) -> Path:
    """`path`, if a picture can be written there."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"cannot draw {path}: its name should end in one of {', '.join(_FORMATS)}.")
    if not path.parent.is_dir():
        raise InputError(f"cannot draw {path}: there is no folder {path.parent}.")
    return path


def save_forecasts(path: Path, plots: Sequence[ForecastPlot]) -> None:
    figure, panels = _panels(len(plots))
    for axes, plot in zip(panels, plots, strict=True):
        draw_forecast(axes, plot)
    _save(figure, path)


def save_backtest(path: Path, figures: Mapping[str, Any], windows: Sequence[Window]) -> None:
    """Each method's error by horizon, and the latest forecasts of the largest series."""
    last = windows[-1]
    largest = np.argsort(-np.nansum(np.abs(last.actual), axis=1), kind="stable")[:_SERIES_SHOWN]
    figure, (errors, *panels) = _panels(1 + len(largest))
    steps = np.arange(1, figures["horizon"] + 1)
    for method in METHODS:
        values = np.array([step[method]["mae"] for step in figures["by_horizon"]], float)
        errors.plot(steps, values, ".-", label=method.replace("_", " "))
    errors.set(xlabel="steps ahead", ylabel="mean absolute error", ylim=(0, None))
    errors.xaxis.set_major_locator(MaxNLocator(integer=True))
    errors.legend(fontsize=8)
    for axes, at in zip(panels, largest, strict=True):
        history = last.history[at, -max(4 * len(steps), 24) :]
        title = last.names[at] + ("" if last.origin is None else f" from {last.origin}")
        draw_forecast(axes, ForecastPlot(title, history, last.actual[at], last.interval[at]))
    _save(figure, path)


def _panels(count: int) -> tuple[Figure, list[Any]]:
    across = min(count, 2)
    down = -(-count // across)
    figure = Figure((6.5 * across, 2.8 * down), dpi=120, layout="constrained")
    return figure, [figure.add_subplot(down, across, at + 1) for at in range(count)]


def _save(figure: Figure, path: Path) -> None:
    try:
        with quiet_font_search():
            figure.savefig(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None
