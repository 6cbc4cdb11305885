"""statsforecast's forecasts of a table with the columns id and value, with its default settings.

python -m peers.statistical METHOD SEASON HORIZON TABLE
"""

import json
import sys

import pandas as pd
from statsforecast import models

COLUMNS = {"mean": "value", "lo-80": "value_q10", "hi-80": "value_q90"}

if __name__ == "__main__":
    method, season, horizon, table = sys.argv[1:]
    model = models.IMAPA() if method == "IMAPA" else getattr(models, method)(season_length=int(season))
    level, answers = None if method == "IMAPA" else [80], {}
    for name, y in pd.read_csv(table).groupby("id").value:
        found = model.forecast(y.to_numpy(float), int(horizon), level=level)
        answers[name] = {column: list(found[key]) for key, column in COLUMNS.items() if key in found}
    print(json.dumps(answers, default=float))
