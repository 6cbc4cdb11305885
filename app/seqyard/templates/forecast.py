"""NAME: forecast a shop's daily visitors, who are more at the weekend."""

import datetime
import random

from seqyard import read_table, register


@register("NAME", kind="forecast")
def input_fn(data_sources, params, training):
    """Forecast a shop's daily visitors."""
    if data_sources:  # The --data files
        yield from read_table(data_sources, keep_missing=True)
        return
    for days in range(600):  # Seqyard splits the rows by time. `random` is seeded.
        date = datetime.date(2020, 1, 1) + datetime.timedelta(days)
        yield {"date": date, "visitors": random.gauss(100 + days / 10 + 40 * (date.weekday() > 4), 5)}
