"""What training tells the user that it has made of a table."""

from collections.abc import Iterator, Sequence

import numpy as np

from seqyard.data.reading import listed, warn
from seqyard.data.values.times import TimeStyle
from seqyard.kinds.dataset import SPLITS
from seqyard.kinds.forecast.preprocessor import ForecastPreprocessor
from seqyard.kinds.forecast.series import Series
from seqyard.kinds.forecast.splits import Divided


def summary(
    data: ForecastPreprocessor, divided: Divided, columns: Sequence[str], style: TimeStyle
) -> Iterator[str]:
    (series, cuts), roles, sizes, clock = divided, data.roles, data.sizes, data.clock
    chosen = {"time": roles.time, "id": roles.id, "target": roles.targets, "covariates": [*roles.covariates]}
    unused = [name for name in columns if not any(name in names for names in chosen.values())]
    used = ", ".join(f"{role} = {listed(map(repr, names), 8)}" for role, names in chosen.items() if names)
    yield f"Columns: {used}" + (f"; not used: {listed(map(repr, unused))}" if unused else "")
    yield (
        f"Series: {len(series.ids):,}, with rows {clock} apart and a season of {sizes.season}. "
        f"The next {sizes.horizon} rows are forecast from the last {sizes.context}"
    )
    if clock.open:
        yield (
            f"Closed times: {clock.cycle - clock.slots:,} of the {clock.cycle:,} steps of each "
            f"{clock.cycle_name} have no rows, and are not forecast"
        )
    if closed := data.fitted.get("closed"):
        yield f"Series with closed times of their own: {listed(map(repr, closed))}"
    for at, split in enumerate(SPLITS):
        if len(own := np.flatnonzero(cuts[:, at + 1] > cuts[:, at])):
            firsts, ends = (series.positions_of(own, cuts[own, side]) for side in (at, at + 1))
            span = f"{clock.written(firsts.min(), style)} to {clock.written(ends.max() - 1, style)}"
            values = np.concatenate([series.values[a:b, : series.targets] for a, b in cuts[own, at : at + 2]])
            gaps = np.isnan(values).sum()
            missing = f", with {gaps:,} of {values.size:,} values missing" if gaps else ""
            yield f"{split.title()}: {len(values):,} rows, {span}{missing}"


def warn_of_stray_ids(series: Series) -> None:
    rows = series.value_counts()
    if few := [series.ids[at] for at in np.flatnonzero(rows < min(3, rows.max()))]:
        warn(f"series with under 3 values, whose ids may be misspelt: {listed(map(repr, few))}.")
