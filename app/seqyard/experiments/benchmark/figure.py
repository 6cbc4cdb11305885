"""A benchmark's figure: for each task, accuracy by length, or else each seed's figure."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter, StrMethodFormatter

from seqyard.experiments.benchmark.results import Benchmark, Result
from seqyard.reporting.pictures import as_typed, quiet_font_search
from seqyard.runs.files import write_atomically

# Okabe and Ito's colours, which the colour-blind can tell apart. The markers and dashes serve in grey.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS, _DASHES = "os^Dv<>P", ("-", "--", "-.", ":")
_ACROSS = 3
_LOG_FROM = 8  # Times the longest trained length
_STYLE: Any = {"font.size": 9, "pdf.fonttype": 42, "axes.spines.top": False, "axes.spines.right": False}

Models = Mapping[str, Sequence[Result]]


def write_figure(found: Benchmark, folder: Path) -> list[Path]:
    paths = [folder / "lengths.pdf", folder / "lengths.png"]
    with rc_context(_STYLE), quiet_font_search():
        figure = draw(found)
        for path in paths:
            write_atomically(path, partial(figure.savefig, dpi=200, bbox_inches="tight"))
    return paths


def draw(found: Benchmark) -> Figure:
    tasks = found.by_task()
    across = 2 if len(tasks) == 4 else min(len(tasks), _ACROSS)
    down = math.ceil(len(tasks) / across)
    figure = Figure((1.8 + 3.4 * across, 2.7 * down), layout="constrained")
    names = list(next(iter(tasks.values())))
    for at, (task, models) in enumerate(tasks.items(), 1):
        axes = figure.add_subplot(down, across, at)
        has_lengths = any(len(one.by_length) > 1 for seeds in models.values() for one in seeds)
        (_by_length if has_lengths else _by_model)(axes, models)
        axes.title.set(**as_typed(task), fontsize=10)
    handles = [Line2D([], [], **_look(at)) for at in range(len(names))]
    legend = figure.legend(
        handles, [" "] * len(names), loc="outside right center", frameon=False, handlelength=3
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(**as_typed(name))
    return figure


def _look(at: int) -> dict[str, Any]:
    """Hollow markers of several shapes keep a line in view where another covers it."""
    return {
        "color": _COLOURS[at % len(_COLOURS)],
        "marker": _MARKERS[at % len(_MARKERS)],
        "linestyle": _DASHES[at % len(_DASHES)],
        "markersize": 4.5,
        "fillstyle": "none",
        "linewidth": 1.3,
    }


def _by_length(axes: Any, models: Models) -> None:
    """Each model's mean, in a band from its worst seed to its best."""
    for at, seeds in enumerate(models.values()):
        points = max((one.by_length for one in seeds), key=len)
        lengths = [(point.low + point.high) / 2 for point in points]
        each = [
            [one.by_length[n].accuracy for one in seeds if n < len(one.by_length)] for n in range(len(points))
        ]
        look = _look(at)
        axes.fill_between(
            lengths, [*map(min, each)], [*map(max, each)], color=look["color"], alpha=0.18, linewidth=0
        )
        axes.plot(lengths, [*map(np.mean, each)], **look)
    fullest = max((one for seeds in models.values() for one in seeds), key=lambda one: len(one.by_length))
    trained = [point for point in fullest.by_length if not point.is_beyond]
    low, high, longest = trained[0].low, trained[-1].high, fullest.by_length[-1].high
    if low > 0 and longest >= _LOG_FROM * high:
        axes.set_xscale("log", base=2)
        axes.xaxis.set(major_locator=LogLocator(2, numticks=6), minor_locator=NullLocator())
        low, high = (low / 1.15, high * 1.15) if low == high else (low, high)
    else:
        axes.xaxis.set_major_locator(
            MaxNLocator(7, steps=[1, 2, 4, 5, 10], integer=longest > 2, min_n_ticks=1)
        )
        margin = 0.02 * longest * (low == high)
        low, high = low - margin, high + margin
        axes.update_datalim([(1.02 * longest, 1)], updatey=False)
        axes.margins(x=0.01)
    axes.axvspan(low, high, color="0.92", linewidth=0, zorder=0)
    axes.annotate(
        "trained", (low, 1), (0, 2), axes.get_xaxis_transform(), "offset points", color="0.35", fontsize=8
    )
    axes.set(xlabel=fullest.axis, ylabel=fullest.metric.replace("_", " "), ylim=(-0.02, 1.04))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", color="0.85", linewidth=0.5)


def _by_model(axes: Any, models: Models) -> None:
    for at, seeds in enumerate(models.values()):
        values = [one.value for one in seeds if one.value is not None]
        axes.plot([at] * len(values), values, **_look(at) | {"linestyle": "none", "markersize": 7})
    axes.set(xticks=[], xlim=(-0.5, len(models) - 0.5), xlabel="each seed of each model")
    axes.yaxis.label.set(**as_typed(next(iter(models.values()))[0].metric))
    axes.grid(axis="y", color="0.85", linewidth=0.5)
