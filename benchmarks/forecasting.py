"""Forecasts public series with default settings, beside statsforecast, and holds each set to its targets.

    python benchmarks/forecasting.py [NAME ...] --data FOLDER [--seed N] [--peers PYTHON] [--every N]
        [--validation]

Each model is trained on `train.csv`, and scored from `predict` on `test.csv`. With `--validation` the last
horizon of `train.csv` is held out in place of that. It prints one JSON object a set, and exits with 1 if a
target is missed. `--peers` is a Python that has statsforecast. With `--every N` the peers forecast only
one series in N, and `mase_of_compared` is ours on those.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from processes import SEQYARD, changes, run

Figures = dict[str, float]
_WEATHER = ["holiday", "workingday", "weathersit", "temp", "hum", "windspeed"]


@dataclass(frozen=True)
class Recipe:
    horizon: int
    season: int
    targets: Callable[[Figures, dict[str, Figures]], dict[str, bool]]  # From our figures and the peers'
    peers: tuple[str, ...] = ("AutoETS", "AutoTheta")
    table: str = ""  # One series, whose last horizon is the test, in place of train.csv and test.csv
    columns: tuple[str, ...] = ()  # Its time, its target and its covariates


def _competition(mase: float) -> Callable[[Figures, dict[str, Figures]], dict[str, bool]]:
    return lambda ours, _: {
        "mase": ours["mase"] <= mase,
        "coverage": 0.75 <= ours["coverage"] <= 0.85,
        "coverage_of_new": ours["coverage_of_new"] >= 0.7,
    }


def _sparse(ours: Figures, peers: dict[str, Figures]) -> dict[str, bool]:
    return {"bias": abs(ours["bias"]) <= 0.15, "rmse": all(ours["rmse"] <= p["rmse"] for p in peers.values())}


def _near_ets(ours: Figures, peers: dict[str, Figures]) -> dict[str, bool]:
    return {"mase": ours["mase"] <= 1.1 * peers["AutoETS"]["mase"]} if peers else {}


RECIPES = {
    "m3-monthly": Recipe(18, 12, _competition(0.863)),
    "tourism-quarterly": Recipe(8, 4, _competition(1.55)),
    "m4-hourly": Recipe(48, 24, _competition(0.89)),
    "carparts": Recipe(12, 12, _sparse, ("IMAPA",)),
    "airpassengers": Recipe(12, 12, _near_ets, table="passengers.csv", columns=("ds", "y")),
    "bikes": Recipe(28, 7, _near_ets, table="day.csv", columns=("dteday", "cnt", *_WEATHER)),
}


def tables(recipe: Recipe, folder: Path, validation: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The history and the rows that follow, each with the columns id, time and value first."""

    def cut(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        is_last = rows.groupby("id").cumcount(ascending=False) < recipe.horizon
        return rows[~is_last], rows[is_last]

    if recipe.table:
        rows = pd.read_csv(folder / recipe.table)[list(recipe.columns)]
        rows.columns = ["time", "value", *recipe.columns[2:]]
        rows.insert(0, "id", folder.name)
        history, future = cut(rows)
    else:
        names = ["id", "time", "value"]
        history, future = (
            pd.read_csv(folder / f"{one}.csv", header=0, names=names) for one in ("train", "test")
        )
    return cut(history) if validation else (history, future)


def scores(found: pd.DataFrame, history: pd.DataFrame, future: pd.DataFrame, season: int) -> Figures:
    """Every value of `future` must have a forecast."""
    both = future.dropna(subset="value").merge(found, "left", ["id", "time"], suffixes=("_true", ""))
    assert both.value.notna().all(), "some values have no forecast"
    naive = history.groupby("id").value.diff(season).abs().groupby(history.id).mean()
    scaled = (both.value - both.value_true).abs().groupby(both.id).mean() / naive[naive > 0]
    errors, total = both.get("value_mean", both.value) - both.value_true, both.value_true.abs().sum()
    figures = {"mase": scaled.mean(), "rmse": (errors**2).mean() ** 0.5, "bias": errors.sum() / total}
    if "value_q10" in both:
        levels = np.array([0.1, 0.5, 0.9])
        misses = both[["value_true"]].to_numpy() - both[["value_q10", "value", "value_q90"]].to_numpy()
        figures["wql"] = 2 * np.maximum(misses * levels, misses * (levels - 1)).mean(axis=1).sum() / total
        figures["coverage"] = both.value_true.between(both.value_q10, both.value_q90).mean()
    return {name: round(float(value), 4) for name, value in figures.items()}


def processor_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def trained(recipe: Recipe, history: pd.DataFrame, seed: int, folder: Path) -> Figures:
    """Trains into `folder / "run"`, and returns what that cost."""
    history.to_csv(table := folder / "train.csv", index=False)
    settings, started = [f"params.horizon={recipe.horizon}"], processor_seconds()
    if recipe.table:
        settings.append("params.id=id")
    if covariates := list(recipe.columns[2:]):
        settings.append(f"params.covariates={covariates}")
    options = [f"--data={table}", f"--seed={seed}", f"--run={folder / 'run'}", *changes(*settings)]
    done = run(*SEQYARD, "train", "--task=forecast", "--json", *options)
    seconds = {"seconds": round(done.seconds), "processor_seconds": round(processor_seconds() - started)}
    return seconds | {"peak_mb": done.peak_mb}


def predicted(rows: pd.DataFrame, folder: Path) -> pd.DataFrame:
    rows.to_csv(recent := folder / "recent.csv", index=False)
    (output := folder / "forecast.csv").unlink(missing_ok=True)
    command = [*SEQYARD, "predict", str(folder / "run"), f"--input={recent}", f"--output={output}"]
    subprocess.run(command, check=True, capture_output=True)
    return pd.read_csv(output)


def as_new_series(history: pd.DataFrame, season: int) -> pd.DataFrame:
    """Under new names, with from one value to just under a season."""
    ages, numbers = history.groupby("id").cumcount(ascending=False), history.groupby("id").ngroup()
    short = history[ages <= numbers % (season - 1)].dropna()
    return short.assign(id="new " + short.id)


def peer(
    python: str, method: str, recipe: Recipe, history: pd.DataFrame, future: pd.DataFrame, folder: Path
) -> Figures:
    history.dropna().to_csv(table := folder / "history.csv", index=False)
    started = processor_seconds()
    found = run(python, "-m", "peers.statistical", method, recipe.season, recipe.horizon, table).result
    cost = {"processor_seconds": round(processor_seconds() - started)}
    rows = pd.concat(pd.DataFrame(found[one]).assign(id=one, step=range(recipe.horizon)) for one in found)
    times = future[["id", "time"]].assign(step=future.groupby("id").cumcount())
    return scores(times.merge(rows), history, future, recipe.season) | cost


def measure(
    recipe: Recipe, history: pd.DataFrame, future: pd.DataFrame, options: argparse.Namespace, folder: Path
) -> tuple[Figures, dict[str, Figures]]:
    """Our figures and the peers'."""
    cost = trained(recipe, history, options.seed, folder)
    ahead = [future.assign(value=np.nan)] if recipe.columns[2:] else []
    found = predicted(pd.concat([history, *ahead]), folder)
    ours = scores(found, history, future, recipe.season) | cost
    if not recipe.table:
        new = predicted(as_new_series(history, recipe.season), folder)
        new["id"] = new.id.str.removeprefix("new ")
        ours["coverage_of_new"] = scores(new, history, future, recipe.season)["coverage"]
    if options.every > 1:
        chosen = history.id.unique()[:: options.every]
        history, future = history[history.id.isin(chosen)], future[future.id.isin(chosen)]
        ours["mase_of_compared"] = scores(found, history, future, recipe.season)["mase"]
    methods = recipe.peers if options.peers else ()
    return ours, {method: peer(options.peers, method, recipe, history, future, folder) for method in methods}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(RECIPES), help=", ".join(RECIPES))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--every", type=int, default=1, metavar="N")
    parser.add_argument("--validation", action="store_true")
    arguments, has_missed = parser.parse_args(), False
    for name in arguments.names:
        recipe = RECIPES[name]
        rows = tables(recipe, arguments.data / name, arguments.validation)
        with tempfile.TemporaryDirectory() as folder:
            ours, peers = measure(recipe, *rows, arguments, Path(folder))
        missed = [target for target, is_met in recipe.targets(ours, peers).items() if not is_met]
        has_missed |= bool(missed) and not arguments.validation
        print(json.dumps({"name": name, **ours, "peers": peers, "missed": missed}), flush=True)
    sys.exit(has_missed)


if __name__ == "__main__":
    main()
