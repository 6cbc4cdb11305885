"""`seqyard.backtest`."""

import warnings
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from seqyard.api.load import load
from seqyard.api.run import Run
from seqyard.api.train import train
from seqyard.console import print_message
from seqyard.errors import InputError
from seqyard.kinds.forecast.backtest import report, window_before
from seqyard.kinds.forecast.columns import ForecastParams
from seqyard.plugin.discovery import Paths
from seqyard.runs.settings import Data, changed, data_entries
from seqyard.spelling import option


def backtest(
    run: Run | str | PathLike[str],
    *,
    windows: int = 3,
    data: Data = (),
    plot: str | PathLike[str] | None = None,
    plugins: Paths = (),
    quiet: bool = False,
) -> dict[str, Any]:
    """Scores a forecast's settings on the last `windows` horizons of its table, beside two classical methods.

    For each horizon a new model is trained, with the run's settings, on the rows before it.

    Args:
        data: a table to use in place of the run's own.
        plot: the picture to write; by default `backtest.png` in the run's folder.

    Returns:
        The figures `overall`, `by_horizon` and `by_series`, the `origins`, and the path of the `plot`.
    """
    run = run if isinstance(run, Run) else load(run, plugins=plugins)
    if not issubclass(run.task.params, ForecastParams):
        raise InputError(f"a backtest is for forecasts, and the task is '{run.task.name}'. Use evaluate.")
    if windows < 1:
        raise InputError(f"{option('windows')} should be 1 or more; found {windows}.")
    if not run.settings.training.steps or run.settings.training.init_from:
        raise InputError(
            f"{run.path} was not trained from scratch, so it cannot be trained again on the past."
        )
    from seqyard.reporting.forecasts import picture_path, save_backtest

    picture = picture_path(Path(plot).expanduser() if plot else run.path / "backtest.png")
    found = []
    with data_entries(data) as (entries, _), TemporaryDirectory(prefix="seqyard-backtest-") as folder:
        files = [f"train={_path(entry)}" for entry in entries or run.settings.data]
        for number in range(windows, 0, -1):
            steps = number * run.settings.params["horizon"]
            if not quiet:
                print_message(
                    f"Window {windows - number + 1} of {windows}: training without the last {steps} steps"
                )
            earlier = _trained_without(steps, run, files, Path(folder) / str(number), plugins)
            found.append(window_before(*earlier, steps))
    figures = report(found)
    save_backtest(picture, figures, found)
    return {**figures, "plot": str(picture)}


def _path(entry: str) -> str:
    split, _, path = entry.partition("=")
    return path if split in ("train", "valid", "test") else entry


def _trained_without(steps: int, run: Run, files: list[str], path: Path, plugins: Paths) -> tuple[Any, Any]:
    """The predictor of a model that has not seen the last `steps`, and the series with those steps."""
    config = run.settings.model_dump(mode="json", exclude={"data"})
    config["params"] = {name: value for name, value in config["params"].items() if name != "split"}
    overrides = {"params.leave_out": steps, "training.refit": True, "board.show": "nothing"}
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about a run that the user never sees.
            earlier = train(
                config=config, data=files, run=path, overrides=overrides, plugins=plugins, quiet=True
            )
            whole: Any = earlier.dataset(
                "valid", settings=changed(run.task, earlier.settings, {"params.leave_out": 0})[0]
            )
            return earlier.predictor(), whole.divided("valid").series
    except InputError as error:
        raise InputError(
            f"without the last {steps} steps, {error} Or give fewer {option('windows')}."
        ) from None
