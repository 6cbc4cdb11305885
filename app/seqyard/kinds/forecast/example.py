"""Saying which table a forecast reads, with a made-up one."""

import csv
import io
import math
import time

from seqyard.data.reading import listed
from seqyard.data.values.times import TimeStyle
from seqyard.kinds.forecast.preprocessor import ForecastPreprocessor
from seqyard.kinds.protocols import Expected

_MOST_ROWS = 1000


def expected_table(data: ForecastPreprocessor) -> Expected:
    roles, sizes = data.roles, data.sizes
    names = [*roles.id, *roles.time, *roles.targets, *roles.covariates]
    description = (
        f"Recent rows as CSV, with the columns {listed(names, 20)}. The rows are {data.clock} apart. "
        f"It reads the last {sizes.context}, and forecasts the next {sizes.horizon}."
    )
    if ahead := roles.ahead():
        description += f" Add those rows too, with {listed(ahead)} filled in."
    separator = getattr(data.params, "separator", None) or ","
    writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n")
    writer.writerows([names, *_rows(data)] if len(roles.time) == 1 else [names])
    return Expected(description, text.getvalue().rstrip("\n"))


def _rows(data: ForecastPreprocessor) -> list[list[object]]:
    """A wave that ends about today. All that it shows of the training data is its power of ten."""
    roles, sizes, clock = data.roles, data.sizes, data.clock
    style = TimeStyle(**data.fitted.get("conventions", {}).get("times", {}))
    count = min(sizes.context, _MOST_ROWS)
    end = count if clock.unit == "number" else clock.position_near(time.time())
    centers = next(iter(data.fitted["scales"].values()))[0]
    powers = [10 ** round(math.log10(max(abs(center or 0), 10))) for center in centers]
    covariates = [categories[0] if categories else 0 for categories in roles.covariates.values()]
    rows = []
    for step in range(-count, sizes.horizon if roles.ahead() else 0):
        wave = 1 + 0.3 * math.sin(2 * math.pi * step / (sizes.season if sizes.season > 2 else 12))
        targets = [round(power * wave) if step < 0 else "" for power in powers]
        rows.append([*["example"] * len(roles.id), clock.written(end + step, style), *targets, *covariates])
    return rows
