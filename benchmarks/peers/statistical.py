"""statsforecast's forecasts of a table with the columns id and value, with its default settings.

python -m peers.statistical METHOD SEASON HORIZON TABLE
"""

import json
import sys

import pandas as pd
from statsforecast import models

if __name__ == "__main__":
    method, season, horizon, table = sys.argv[1:]
    model = models.IMAPA() if method == "IMAPA" else getattr(models, method)(season_length=int(season))
    series = pd.read_csv(table).groupby("id").value
    print(
        json.dumps(
            {name: model.forecast(y.to_numpy(float), int(horizon))["mean"].tolist() for name, y in series}
        )
    )
