"""Forecasts public series with default settings, beside statsforecast, and holds each set to its targets.

    python benchmarks/forecasting.py [NAME ...] --data FOLDER [--seed N] [--peers PYTHON] [--validation]

Each model is trained on `train.csv`, and scored from `predict` on `test.csv`. With `--validation` the last
horizon of `train.csv` is held out in place of that. It prints one JSON object a set, and exits with 1 if a
target is missed. `--peers` is a Python that has statsforecast.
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


def measure(recipe: Recipe, history: pd.DataFrame, future: pd.DataFrame, seed: int, folder: Path) -> Figures:
    def predicted(rows: pd.DataFrame) -> pd.DataFrame:
        ahead = future.assign(value=np.nan)[: len(future) * bool(covariates)]
        pd.concat([rows, ahead]).to_csv(recent := folder / "recent.csv", index=False)
        (output := folder / "forecast.csv").unlink(missing_ok=True)
        subprocess.run(
            [*SEQYARD, "predict", model, "--input", recent, "--output", output],
            check=True,
            capture_output=True,
        )
        return pd.read_csv(output)

    history.to_csv(table := folder / "train.csv", index=False)
    model, covariates, started = folder / "run", recipe.columns[2:], processor_seconds()
    settings = [f"params.horizon={recipe.horizon}"]
    settings += ["params.id=id"] * bool(recipe.table) + [f"params.covariates={list(covariates)}"] * bool(
        covariates
    )
    done = run(
        *SEQYARD,
        "train",
        "--task=forecast",
        "--data",
        table,
        "--seed",
        seed,
        "--run",
        model,
        "--json",
        *changes(*settings),
    )
    cost = {"seconds": round(done.seconds), "processor_seconds": round(processor_seconds() - started)}
    figures = scores(predicted(history), history, future, recipe.season) | cost | {"peak_mb": done.peak_mb}
    if not recipe.table:  # The same series under new names, with from one value to just under a season
        ages, numbers = history.groupby("id").cumcount(ascending=False), history.groupby("id").ngroup()
        short = history[ages <= numbers % (recipe.season - 1)].dropna()
        found = predicted(short.assign(id="new " + short.id))
        found["id"] = found.id.str.removeprefix("new ")
        figures["coverage_of_new"] = scores(found, history, future, recipe.season)["coverage"]
    return figures


def peer(
    python: str, method: str, recipe: Recipe, history: pd.DataFrame, future: pd.DataFrame, folder: Path
) -> Figures:
    history.dropna().to_csv(table := folder / "history.csv", index=False)
    started = processor_seconds()
    found = run(python, "-m", "peers.statistical", method, recipe.season, recipe.horizon, table).result
    steps = future.groupby("id").cumcount()
    rows = future[["id", "time"]].assign(
        value=[found[one][step] for one, step in zip(future.id, steps, strict=True)]
    )
    return scores(rows, history, future, recipe.season) | {
        "processor_seconds": round(processor_seconds() - started)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(RECIPES), help=", ".join(RECIPES))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--validation", action="store_true")
    arguments, has_missed = parser.parse_args(), False
    for name in arguments.names:
        recipe = RECIPES[name]
        rows = tables(recipe, arguments.data / name, arguments.validation)
        with tempfile.TemporaryDirectory() as folder:
            ours = measure(recipe, *rows, arguments.seed, Path(folder))
            methods = recipe.peers if arguments.peers else ()
            peers = {method: peer(arguments.peers, method, recipe, *rows, Path(folder)) for method in methods}
        missed = [target for target, is_met in recipe.targets(ours, peers).items() if not is_met]
        has_missed |= bool(missed) and not arguments.validation
        print(json.dumps({"name": name, **ours, "peers": peers, "missed": missed}), flush=True)
    sys.exit(has_missed)


if __name__ == "__main__":
    main()
