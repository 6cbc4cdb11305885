"""Forecasts that hold when the business changes: new levels, new items, sparse demand and late covariates."""

import copy
import json
import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import seqyard
from seqyard import InputError
from seqyard.api.backtest import _trained_without
from seqyard.cli.forecast_commands import backtest_report
from seqyard.experiments.listing import list_runs
from seqyard.kinds.forecast.backtest import window_before
from seqyard.kinds.forecast.classical import exponential_smoothing
from seqyard.kinds.forecast.series import in_units
from support import CURVES, ROOT, SEED, opened, served, slow, write

pytestmark = pytest.mark.eager
STORED = ROOT / "tests/forecasts"
DAYS = pd.date_range("2024-01-01", periods=210)
MONTHS = pd.date_range("2021-01-01", periods=36, freq="MS")
WEEK = np.array([0.9, 0.85, 0.95, 1, 1.2, 1.5, 0.6])


def table(path="a.csv", **columns):
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def sales(days=DAYS):
    """`fair` adds 300, and occurs only in the newest 20% of the days. Visits foretell the next day."""
    rng, frames = np.random.default_rng(0), []
    for shop, region in (("north", "town"), ("south", "coast")):
        fair = (rng.random(len(days)) < 0.3) & (np.arange(len(days)) >= 168)
        visits = rng.normal(size=len(days))
        units = (
            400 * WEEK[days.day_of_week] + 300 * fair + 60 * np.roll(visits, 1) + rng.normal(0, 10, len(days))
        )
        columns = {"shop": shop, "region": region, "sales": units, "fair": fair * 1, "visits": visits}
        frames.append(pd.DataFrame({"date": days.strftime("%F"), **columns}))
    return pd.concat(frames, ignore_index=True)


def ahead(history, fair=0):
    """With a week of rows to forecast."""
    days = pd.date_range(history.date.max(), periods=8)[1:].strftime("%F")
    return pd.concat(
        [history, *(pd.DataFrame({"date": days, "shop": one, "fair": fair}) for one in set(history.shop))]
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Trained for 200 steps on `sales()`, with the three kinds of covariates and a refit."""
    return seqyard.load(shutil.copytree(STORED / "version-3", tmp_path_factory.mktemp("planning") / "run"))


@pytest.fixture(scope="module", params=["stored", slow("trained anew")])
def learner(request, run, tmp_path_factory):
    """For what is about learning."""
    if request.param == "stored":
        return run
    folder = tmp_path_factory.mktemp("anew") / "run"
    return seqyard.train(config=run.path / "config.yaml", data=sales(), seed=SEED, run=folder, quiet=True)


@pytest.fixture
def north():
    return sales().query("shop == 'north'")[:161]


def forecast(run, rows):
    return pd.DataFrame(run.forecast(rows))


def test_the_model_that_answers_has_learnt_the_newest_rows_and_a_past_covariates_lag(learner, north):
    plain = forecast(learner, ahead(north)).sales
    effect = forecast(learner, ahead(north, fair=1)).sales - plain
    assert effect.to_numpy() == pytest.approx(300, rel=0.2)
    busy = north.assign(visits=north.visits + (np.arange(161) == 160))
    change = forecast(learner, ahead(busy)).sales - plain
    assert change[0] == pytest.approx(60, rel=0.3) and change[1:].abs().max() < 25


def test_the_figures_come_from_a_model_that_has_not(run):
    found, (listed,) = run.evaluate(), list_runs(run.path.parent)
    assert found["mse"] == pytest.approx(listed.metrics["mse"], rel=1e-3)
    assert found["mse"] > 0.2 and "trained_on" not in found  # It knows nothing of the fairs.
    assert run.evaluate("test")["mse"] > 0.2 > run.evaluate(data=sales())["mse"]


def test_a_past_covariates_future_is_not_read(run, north):
    assert forecast(run, ahead(north).fillna({"visits": 9})).equals(forecast(run, ahead(north)))


@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_run_of_each_version_answers_as_it_did(version):
    folder = STORED / f"version-{version}"
    found = forecast(seqyard.load(folder), folder / "recent.csv").drop(columns="notices")
    pd.testing.assert_frame_equal(found, pd.read_csv(folder / "answers.csv"), rtol=1e-3)


def test_a_static_covariate_needs_one_cell_and_may_not_change(run, north):
    once = north.assign(region=np.where(np.arange(161) == 3, "town", None))
    plain = forecast(run, ahead(north))
    assert forecast(run, ahead(once)).equals(plain)
    assert not forecast(run, ahead(north.assign(region="coast"))).equals(plain)
    with pytest.raises(InputError, match="under 'region': found 'coast', and the same series has 'town'"):
        run.forecast(ahead(north).fillna({"region": "coast"}))


def test_the_forecast_follows_a_new_level(learner, north):
    doubled = north.assign(
        sales=400 * WEEK[DAYS[:161].day_of_week] * np.where(np.arange(161) >= 147, 2, 1), visits=0
    )
    found, truth = forecast(learner, ahead(doubled)), 800 * WEEK
    assert found.sales.to_numpy() == pytest.approx(truth, rel=0.12)
    assert ((found.sales_q10 < truth) & (truth < found.sales_q90)).sum() >= 6


def test_the_interval_widens_with_ignorance_and_with_the_horizon(run, north):
    def widths(rows):
        found = forecast(run, ahead(rows.assign(shop="new", visits=0)))
        return (found.sales_q90 - found.sales_q10).to_numpy()

    steady = north.assign(sales=40 + np.random.default_rng(0).normal(size=161))
    one, three, many = (widths(steady[-count:]) for count in (1, 3, 56))
    assert one.mean() > three.mean() > many.mean() and one.min() > 10
    walk = widths(north.assign(sales=400 + np.random.default_rng(0).normal(size=161).cumsum()))
    assert walk[-1] > 1.5 * walk[0]
    (notice,) = run.forecast(ahead(steady[-3:]).to_dict("records"))[0]["notices"]
    assert notice["code"] == "short_history" and "'north' has only 3" in notice["message"]


def test_the_quantiles_are_those_asked_for(run, north):
    found = forecast(run, ahead(north))
    assert list(found)[2:] == ["sales", "sales_q2.5", "sales_q10", "sales_q90", "sales_mean"]
    assert (found["sales_q2.5"] < found.sales_q10).all()
    with pytest.raises(InputError, match=r"params.quantiles has 0\.95, and the model was built for"):
        seqyard.load(run.path, overrides={"params.quantiles": 0.95}).forecast(ahead(north))


def test_the_onnx_export_agrees(run, north):
    exported = seqyard.load(run.export("onnx", format="onnx").path)
    pd.testing.assert_frame_equal(forecast(exported, ahead(north)), forecast(run, ahead(north)), rtol=1e-3)


@pytest.mark.slow
def test_the_saved_model_agrees(run, north):
    found, rows = forecast(run, ahead(north)), ahead(north)[-63:].fillna({"visits": 9})
    known = np.c_[rows.fair, rows.visits, np.zeros(63), np.ones(63)]
    history = rows[["sales"]].to_numpy()[None, :56]
    saved = served(run, history=history, position=[161], series=["north"], covariates=known[None])
    for name in ("q2.5", "q90", "mean"):
        assert saved[name].ravel() == pytest.approx(found[f"sales_{name}"], rel=1e-3)


def test_every_live_series_is_forecast_from_the_tables_last_time(run):
    rows = sales()
    late = rows[(rows.shop == "north") | (rows.date <= "2024-07-25")]
    assert set(forecast(run, ahead(late)).groupby("shop").date.min()) == {"2024-07-29"}
    found = run.forecast(ahead(rows[(rows.shop == "north") | (rows.date <= "2024-03-01")]).to_dict("records"))
    assert {row["shop"] for row in found} == {"north"}
    assert [notice["code"] for notice in found[0]["notices"]] == ["ended_series"]


def test_predict_draws_the_forecast(run, north):
    assert len(run.forecast(ahead(north), plot="next.svg")) == 7
    assert "north sales before 2024-06-10" in Path("next.svg").read_text("utf-8")
    with pytest.raises(InputError, match="its name should end in one of"):
        run.forecast(ahead(north), plot="next.doc")


def demand(count):
    rng = np.random.default_rng(0)
    sold = rng.poisson(rng.uniform(0.15, 0.5, (count, 1)), (count, 36))
    sold[0, [0, -1]] = 1
    items = np.repeat([f"item{number}" for number in range(count)], 36)
    return pd.DataFrame({"item": items, "month": np.tile(MONTHS.strftime("%F"), count), "sold": sold.ravel()})


@pytest.mark.filterwarnings("ignore:series with (under 3 values|no training)")
def test_absent_rows_are_asked_about_and_can_be_zeros():
    whole = demand(20)
    export = table("b.csv", **whole[whole.sold > 0])
    with pytest.raises(InputError, match=r"have no row, and no row has a 0.*params\.absent': 'zero'"):
        opened("forecast", export)
    assert (
        opened("forecast", export, absent="zero").fingerprints
        == opened("forecast", table(**whole)).fingerprints
    )
    assert np.isnan(opened("forecast", export, absent="missing").divided("valid").series.values).any()
    opened(
        "forecast", table(**whole[whole.sold > 0].assign(sold=lambda rows: rows.sold + 50))
    )  # As a sensor's


def test_sparse_demand_has_a_median_of_zero_and_a_mean_that_adds_up():
    whole = demand(150)
    overrides = {
        **CURVES,
        "model.units": 8,
        "params.absent": "zero",
        "params.horizon": 3,
        "training.refit": False,
    }
    export = whole[whole.sold > 0]
    run = seqyard.train("forecast", data=export, steps=1, seed=SEED, overrides=overrides, quiet=True)
    found = forecast(run, export)
    assert set(found.month) == {"2024-01-01", "2024-02-01", "2024-03-01"} and len(found) == 450
    assert found.sold_mean.mean() == pytest.approx(whole.sold.mean(), rel=0.15)
    assert found.sold.mean() < whole.sold.mean() / 3


def test_an_item_that_is_launched_after_training_decides_no_figure(run):
    rows = sales()
    launched = rows[rows.shop == "north"].assign(shop="late", sales=np.where(np.arange(210) < 155, 0, 5000))
    overrides = {
        name: run.settings.params[name] for name in ("covariates", "past_covariates", "static_covariates")
    }
    data = opened("forecast", table(**pd.concat([rows, launched])), refit=False, **overrides)
    (batch,) = data.valid
    is_late = batch.info["id"] == "late"
    assert is_late.any() and (batch.info["has_scale"][:, 0] != is_late).all()
    assert ((batch.y["error_weight"][:, 0] == 0) == is_late).all()
    assert any("outgrown" in line and "'late sales'" in line for line in data.report())


def test_two_years_of_months_have_a_yearly_season():
    assert opened("forecast", table(month=MONTHS[:24], units=range(24))).preprocessor.sizes.season == 12


def test_series_of_different_periods_are_each_split_by_their_own_rows():
    years = np.concatenate([np.arange(start, start + 20) for start in (1900, 1950, 1980, 2000)])
    data = opened("forecast", table(year=years, name=np.repeat(list("abcd"), 20), units=range(80)), id="name")
    assert np.diff(data.divided("valid").cuts).tolist() == [[14, 3, 3]] * 4
    assert not data.preprocessor.fitted["end_together"]


def test_series_that_end_early_in_the_validation_period_are_validated_as_fully_as_the_others():
    steps = np.concatenate([np.arange(length) for length in (100, 100, 74, 74)])
    rows = table(step=steps, name=np.repeat(list("abcd"), (100, 100, 74, 74)), units=steps % 7)
    for version, validated in ((3, [15, 15, 11, 11]), (2, [15, 15, 4, 4])):
        cuts = opened("forecast", rows, id="name", version=version).divided("valid").cuts
        assert np.diff(cuts)[:, 1].tolist() == validated


@pytest.mark.parametrize(
    ("header", "times"),
    [
        (MONTHS.strftime("%b-%y"), MONTHS),
        (range(1980, 2016), range(1980, 2016)),
        ([f"d_{n}" for n in range(1, 37)], range(1, 37)),
    ],
)
def test_a_wide_table_gives_the_long_tables_rows(header, times):
    values = np.arange(108.0).reshape(3, 36) % 11
    values[1, :4] = np.nan
    long = pd.DataFrame(
        {"name": np.repeat(list("abc"), 36), "time": np.tile(times, 3), "value": values.ravel()}
    )
    wide = pd.DataFrame(values, columns=header).assign(code=[7, 8, 9], name=list("abc"))
    titled = write("b.csv", '"Source","Figures"\n\n"Updated","2021-03-04"\n\n' + wide.to_csv(index=False))
    assert opened("forecast", titled).fingerprints == opened("forecast", table(**long.dropna())).fingerprints


def test_numbered_columns_beside_a_time_are_targets():
    columns = {f"s{number}": np.arange(210) % 9 for number in range(1, 9)}
    assert opened("forecast", table(date=DAYS, **columns)).preprocessor.roles.targets == list(columns)


def test_further_header_rows_are_passed_over():
    prices = pd.DataFrame({"Close": np.arange(210) % 9, "Open": np.arange(210) % 7}, DAYS.rename("Date"))
    prices.to_csv("a.csv")
    prices.set_axis(pd.MultiIndex.from_product([prices, ["ACME"]], names=["Price", "Ticker"]), axis=1).to_csv(
        "b.csv"
    )
    clean, other = opened("forecast", "a.csv"), opened("forecast", "b.csv")
    assert (other.fingerprints, other.preprocessor.roles) == (clean.fingerprints, clean.preprocessor.roles)


def test_leave_out_keeps_the_newest_rows_from_training():
    data = opened("forecast", table(date=DAYS, units=range(210)), leave_out=14)
    learnt = [in_units(b, b.labels, b.mask) for b in islice(data.training_batches(0), data.epoch_steps())]
    assert np.nanmax(learnt) == pytest.approx(195) == 2 * data.preprocessor.fitted["scales"][""][0][0]


def test_classical_smoothing_continues_a_growing_season():
    steps = np.arange(72)
    exact = (100 + 2 * steps) * (1 + 0.3 * np.sin(steps * np.pi / 6))
    history = np.stack([exact[:60], np.where(steps[:60] < 57, np.nan, 5)])
    history[0, 30] = np.nan
    found = exponential_smoothing(history, 12, 12)
    assert found[0] == pytest.approx(exact[60:], rel=0.04) and found[1] == pytest.approx(5)


def test_a_backtest_scores_models_that_have_not_seen_their_horizon():
    units = (
        100 * WEEK[DAYS.day_of_week]
        + np.random.default_rng(0).normal(0, 2, 210)
        + 500 * (np.arange(210) >= 203)
    )
    overrides = {"model.name": "forecaster", "params.context": 28, "training.refit": False, **CURVES}
    run = seqyard.train(
        "forecast", data=table(date=DAYS, **{"units sold": units}), steps=1, overrides=overrides, quiet=True
    )
    found = seqyard.backtest(run, windows=1, quiet=True)
    printed = backtest_report(json.loads(json.dumps(found)))
    assert "Forecasts of 7 steps from 2024-07-22" in printed and "  units sold  " in printed
    naive = np.abs(units[203:] - units[196:203])
    assert found["origins"] == ["2024-07-22"] and (run.path / "backtest.png").stat().st_size
    assert [step["seasonal_naive"]["mae"] for step in found["by_horizon"]] == pytest.approx(naive)
    assert found["overall"]["seasonal_naive"]["mase"] == pytest.approx(
        naive.mean() / np.abs(units[7:203] - units[:196]).mean()
    )
    assert [one["mae"] for one in found["overall"].values()] == pytest.approx([500] * 3, rel=0.02)
    assert found["overall"]["model"]["coverage"] == 0 and found["by_series"][0]["series"] == "units sold"


@pytest.mark.slow
def test_no_value_after_an_origin_reaches_a_backtests_forecast(run):
    def forecasts(rows, name):
        short = copy.copy(run)
        short.settings = run.settings.model_copy(
            update={"training": run.settings.training.model_copy(update={"steps": 2})}
        )
        earlier = _trained_without(14, short, [f"train={table(f'{name}.csv', **rows)}"], Path(name), ())
        return window_before(*earlier, 14)

    rows = sales()
    is_later = rows.date >= f"{DAYS[-14]:%F}"
    other = rows.assign(sales=rows.sales.mask(is_later, -9000), visits=rows.visits.mask(is_later, 70))
    one, two = forecasts(rows, "one"), forecasts(other, "two")
    assert (one.actual != two.actual).all()
    for part in ("forecasts", "mean", "interval", "naive_error"):
        np.testing.assert_array_equal(getattr(one, part), getattr(two, part))
