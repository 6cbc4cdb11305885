"""Heat maps and charts as pixels `[height, width, 3]`. It never touches pyplot's global state."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from seqyard.console import only_errors_from
from seqyard.data.batch import Array
from seqyard.kinds.protocols import ByDifficulty, ForecastPlot, HeatMap
from seqyard.reporting.text import visible

_FONT = "DejaVu Sans"  # Matplotlib ships it.
_LONGEST_LABEL = 16
_CELL, _LETTER = 0.24, 0.09  # Inches


def heat_map(found: HeatMap) -> Array:
    rows, columns = ([_label(token) for token in tokens] for tokens in (found.outputs, found.inputs))
    turned = max(map(len, columns)) > 2
    left, below = 0.5 + _LETTER * max(map(len, rows)), 0.55 + _LETTER * turned * max(map(len, columns))
    cell = _CELL if found.counts is None else max(_CELL, _LETTER * len(f"{found.counts.max():.0f}"))
    axes = _axes(max(1.5, cell * len(columns)), max(1.5, cell * len(rows)), left, below)
    axes.imshow(found.weights, vmin=0, vmax=1, cmap="Blues", aspect="auto", interpolation="nearest")
    for (row, column), count in np.ndenumerate(() if found.counts is None else found.counts):
        if count:  # Zeros would hide the few mistakes.
            colour = "white" if found.weights[row, column] > 0.55 else "black"
            axes.text(column, row, f"{count:.0f}", ha="center", va="center", color=colour, fontsize=9)
    style = {"parse_math": False, "usetex": False, "fontsize": 9, "family": _fonts(rows + columns)}
    axes.set_xticks(range(len(columns)), columns, **style)
    for label in axes.get_xticklabels():
        label.set_rotation(90 * (len(label.get_text()) > 2))
    axes.set_yticks(range(len(rows)), rows, **style)
    axes.set(ylabel=found.titles[0], xlabel=found.titles[1])
    return _pixels(axes)


def difficulty_chart(name: str, found: ByDifficulty) -> Array:
    axes, levels = _axes(3.0, 2.0, 0.75, 0.55), sorted(found.values)
    whole = all(float(level).is_integer() for level in levels)
    if found.trained:
        margin = min(np.diff(levels), default=1) / 2
        low, high = found.trained
        axes.axvspan(low - margin, high + margin, color="tab:green", alpha=0.15, linewidth=0)
        axes.text(low, 0.98, "trained", transform=axes.get_xaxis_transform(), va="top", color="darkgreen")
    axes.plot(levels, [found.values[level] for level in levels], marker="o", markersize=4)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=whole))
    axes.set_xlabel("difficulty")
    axes.set_ylabel(name, parse_math=False)
    if name in ("error", "token_accuracy"):
        axes.set_ylim(-0.04, 1.12)
        axes.set_yticks([0, 0.25, 0.5, 0.75, 1])
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _pixels(axes)


def forecast_plot(found: ForecastPlot) -> Array:
    draw_forecast(axes := _axes(5.0, 2.2, 0.8, 0.55, above=0.35), found)
    return _pixels(axes)


def draw_forecast(axes: Any, found: ForecastPlot) -> None:
    ahead = np.arange(1, len(found.future) + 1)
    low, middle, high = found.quantiles.T
    actual = np.concatenate([found.history, found.future])
    axes.plot(np.arange(1 - len(found.history), len(ahead) + 1), actual, ".-k", ms=2, lw=1, label="actual")
    axes.plot(ahead, middle, ".-", ms=2, color="tab:blue", label="forecast")
    axes.fill_between(ahead, low, high, color="tab:blue", alpha=0.2, linewidth=0, label="10% to 90%")
    axes.legend(loc="upper left", fontsize=8)
    axes.set_xlabel("steps ahead")
    title = " ".join(map(_label, found.title.split()[:8]))
    axes.set_title(title, parse_math=False, family=_fonts([title]), fontsize=10)


def _axes(width: float, height: float, left: float, below: float, above: float = 0.15) -> Any:
    """The margins are given, since finding them would draw the figure twice."""
    across, up = left + width + 0.15, below + height + above
    figure = Figure((across, up), dpi=150)  # TensorBoard drops pixels to shrink it, so strokes need several.
    return figure.add_axes((left / across, below / up, width / across, height / up))


def _pixels(axes: Any) -> Array:
    canvas: Any = FigureCanvasAgg(axes.figure)
    with quiet_font_search():
        canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]


def as_typed(text: str) -> dict[str, Any]:
    """The properties of a Matplotlib text that show a user's name as it is."""
    shown = " ".join(map(_drawable, text.split(" ")))
    return {"text": shown, "parse_math": False, "usetex": False, "family": _fonts([shown])}


def _label(token: str) -> str:
    return _drawable(token if len(token) <= _LONGEST_LABEL else token[: _LONGEST_LABEL - 1] + "…")


def _drawable(text: str) -> str:
    """A character that no installed font has is given by its number."""
    return "".join(letter if _font_with(letter) else f"U+{ord(letter):04X}" for letter in visible(text))


def _fonts(labels: list[str]) -> list[str]:
    return list(dict.fromkeys([_FONT, *filter(None, map(_font_with, "".join(labels)))]))


@cache
def _font_with(letter: str) -> str | None:
    others = sorted(
        {font.name for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name}
    )
    return next((name for name in [_FONT, *others] if ord(letter) in _letters_of(name)), None)


@cache
def _letters_of(font: str) -> frozenset[int]:
    with quiet_font_search():
        path = font_manager.findfont(font_manager.FontProperties(family=[font]))
    return frozenset(font_manager.get_font(path).get_charmap())


def quiet_font_search() -> AbstractContextManager[None]:
    """Matplotlib logs a warning at each use of a font with no normal weight, and many CJK fonts are so."""
    return only_errors_from(font_manager.__name__)
