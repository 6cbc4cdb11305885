"""The confusion matrix as a picture."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from seqyard.kinds.classify.metrics import classes_in, confusions
from seqyard.kinds.protocols import ForecastPlot, HeatMap

_MOST_PICTURED = 30  # Classes


def confusion_charts(values: Mapping[str, Any]) -> dict[str, HeatMap | ForecastPlot]:
    """How many of each class get each answer. Of many classes, those that are most confused."""
    if not (matrix := values.get("confusion")):
        return {}
    confused = [name for _, *both in confusions(matrix) for name in both]
    names = sorted(list(dict.fromkeys([*confused, *classes_in(matrix)]))[:_MOST_PICTURED])
    rows = [matrix.get(name, {}) for name in names]
    counts = np.array([[row.get(name, 0) for name in names] for row in rows])
    shares = counts / np.array([[sum(row.values()) or 1] for row in rows])
    return {"confusion_matrix": HeatMap(shares, names, names, ("expected", "answer"), counts)}
