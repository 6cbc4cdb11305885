"""The command that only forecasts have."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer
from typer import Argument, Option

import seqyard
from seqyard.cli.options import Data, Json, Plugins
from seqyard.console import print_report
from seqyard.reporting.text import visible

app = typer.Typer()
_RATIOS = {"mase": ".3f", "wape": ".1%", "bias": "+.1%", "wql": ".4f", "coverage": ".1%"}
_MOST_ROWS = 12


@app.command()
def backtest(
    run: Annotated[str, Argument(metavar="RUN", help="A forecast's run folder.")],
    windows: Annotated[int, Option(metavar="N", help="How many of the last horizons to forecast.")] = 3,
    data: Data = None,
    plot: Annotated[str | None, Option(metavar="FILE", help="[default: RUN/backtest.png]")] = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Train a forecast again on the past, and score it on what came next, beside classical methods."""
    found = seqyard.backtest(run, windows=windows, data=data or (), plot=plot, plugins=plugins or ())
    print_report(json.dumps(found, ensure_ascii=False) if as_json else backtest_report(found))


def backtest_report(found: Mapping[str, Any]) -> str:
    methods, origins = list(found["overall"]), [str(one) for one in found["origins"] if one is not None]
    names = [method.replace("_", " ") for method in methods]

    size = max(found["overall"]["model"]["mae"], 1e-9)
    in_units = f",.{max(0, 3 - math.floor(math.log10(size)))}f"  # Four digits of the model's error
    styles = {"mae": in_units, "rmse": in_units, **_RATIOS}

    def figure(figures: Mapping[str, float | None], metric: str) -> str:
        return "" if (value := figures.get(metric)) is None else format(value, styles[metric])

    def errors(heading: str, rows: Sequence[Mapping[str, Any]]) -> str:
        cells = [
            [_shown(str(row[heading])), *(figure(row[method], "mae") for method in methods)] for row in rows
        ]
        return _table([[heading, *names], *cells])

    overall = [
        [name, *(figure(found["overall"][method], metric) for metric in styles)]
        for name, method in zip(names, methods, strict=True)
    ]
    steps, series = found["by_horizon"], sorted(found["by_series"], key=lambda row: -row["model"]["mae"])
    stride = -(-len(steps) // _MOST_ROWS)
    worst = f" (the worst {_MOST_ROWS} of {len(series):,}; --json has all)" * (len(series) > _MOST_ROWS)
    start = (
        f"from {', '.join(origins)}" if origins else f"in the last {found['windows']} horizons of each series"
    )
    return "\n\n".join(
        [
            f"Forecasts of {found['horizon']} steps {start}\n{_table([['', *styles], *overall])}",
            f"Mean absolute error by horizon\n{errors('step', [*steps[:-1:stride], steps[-1]])}",
            f"Mean absolute error by series{worst}\n{errors('series', series[:_MOST_ROWS])}",
            f"Plot: {found['plot']}",
        ]
    )


def _shown(name: str) -> str:
    return " ".join(map(visible, name.split(" ")))


def _table(rows: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ("  ".join(["", name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)
    return "\n".join(map(str.rstrip, lines))
