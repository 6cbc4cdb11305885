"""`forecast`: dates and numbers as people write them, splits by time, and forecasts in the table's units."""

import csv
import json
from datetime import date, datetime, timedelta
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import seqyard
from seqyard import InputError
from seqyard.kinds.forecast.series import in_units, last_season
from support import TINY, cli, curves, eagerly, opened, served, train_until, write

DAYS = [date(2024, 1, 1) + timedelta(n) for n in range(100)]
VALUES = 1000 + 10.25 * np.arange(100)


def daily(name="a.csv", rows=None, header="date,value"):
    rows = [f"{day},{value}" for day, value in zip(DAYS, VALUES, strict=True)] if rows is None else rows
    return write(name, "\n".join([header, *rows]))


def test_a_file_as_people_save_it_gives_the_clean_files_batches():
    def german(value):
        return f"{value:,}".translate(str.maketrans(",.", ".,"))

    rows = [f"{day:%d.%m.%Y};{german(value)} €;ok" for day, value in zip(DAYS, VALUES, strict=True)]
    messy = daily("b.csv", [*np.random.default_rng(0).permutation(rows), rows[3]], "Datum;Umsatz;Notiz")
    clean, other = opened("forecast", daily()), opened("forecast", messy)
    assert clean.fingerprints == other.fingerprints
    np.testing.assert_equal(clean.valid[0].arrays(), other.valid[0].arrays())
    assert (
        "not used: 'Notiz'" in other.notes[0] and "Rows left out for repeating another: 1" in other.report()
    )


@pytest.mark.parametrize(
    ("change", "params", "message"),
    [
        ({5: "2024-01-06,twelve"}, {}, "line 7, under 'value': wanted a number.*'twelve'"),
        ({5: "2024-01-06,inf"}, {}, "line 7, under 'value': wanted a number"),
        ({5: "soon,1"}, {}, "line 7: 'soon' cannot be read as a time"),
        ({5: "2024-01-06 12:00,1"}, {}, "line 7: .* falls between two steps: the rows are 1 day apart"),
        ({5: "2924-01-06,1"}, {}, "line 7: '2924-01-06' is far from the other rows.*'2024-04-09'"),
        ({n: f"{DAYS[n + 50]},1" for n in range(9)}, {}, r"has other values at .*params\.id"),
        (
            {n: f'{DAYS[n]},"1,{n:03}"' for n in range(100)},
            {},
            r"'1,000' could be 1000 or 1\. .*params\.decimal",
        ),
        ({}, {"target": "valve"}, "no column 'valve' for params.target.*Did you mean 'value'"),
        ({}, {"split": [80, 20, 20]}, "100 times have a value, which is too few"),
        ({}, {"split": [0.7, 0.7, 0.1]}, "three shares that add up to 1"),
    ],
)
def test_a_fault_is_named(change, params, message):
    rows = [change.get(n, f"{day},{n}") for n, day in enumerate(DAYS)]
    with pytest.raises(InputError, match=message):
        opened("forecast", daily(rows=rows), **params)


@pytest.mark.parametrize("split", [[0.6, 0.2, 0.2], [60, 20, 20], ["60d", "20d", "20d"], "files"])
def test_splits_go_by_time_and_scales_come_from_training_rows(split):
    rows, params = (
        [f"{day},{value}" for day, value in zip(DAYS, VALUES, strict=True)],
        {"horizon": 5, "context": 14, "refit": False},
    )
    if split == "files":
        data = opened(
            "forecast",
            [daily("train.csv", rows[:60]), daily("valid.csv", rows[60:80]), daily("test.csv", rows[80:])],
            **params,
        )
    else:
        data = opened("forecast", daily(), split=split, **params)
    scores = (VALUES - VALUES[:60].mean()) / VALUES[:60].std()
    for name, first in (("valid", 60), ("test", 80)):
        (batch,) = data.evaluation_batches(name)
        windows = np.lib.stride_tricks.sliding_window_view(scores[first - 14 : first + 20], 19)
        np.testing.assert_allclose(
            np.concatenate([batch.inputs, batch.labels], 1)[..., 0], windows, atol=1e-5
        )
    learnt = [in_units(b, b.labels, b.mask) for b in islice(data.training_batches(0), data.epoch_steps())]
    assert np.nanmax(learnt) == pytest.approx(VALUES[59])


def test_a_misspelt_id_is_warned_of_and_quarters_may_have_a_column():
    rows = [
        f"{1990 + n // 4},{n % 4 + 1},{'Bb' if (n, shop) == (5, 'B') else shop},{n}"
        for n in range(80)
        for shop in "AB"
    ]
    with pytest.warns(UserWarning, match="may be misspelt: 'Bb'"):
        data = opened("forecast", daily(rows=rows, header="year,quarter,shop,value"))
    assert (data.preprocessor.clock.written(5), data.preprocessor.sizes.season) == ("1991-04-01", 4)


def test_gaps_and_missing_values_are_masked():
    rows = [
        f"{day},{'NA' if n == 72 else '' if n == 66 else n}"
        for n, day in enumerate(DAYS)
        if n not in (69, 74)
    ]
    data = opened("forecast", daily(rows=rows), split=["70d", "7d", "0d"], horizon=7, context=14)
    (batch,) = data.valid
    np.testing.assert_allclose(
        in_units(batch, batch.labels, batch.mask).ravel(), [70, 71, np.nan, 73, np.nan, 75, 76], 1e-5
    )
    assert np.flatnonzero(batch.x["observed"] == 0).tolist() == [66 - 56, 69 - 56]
    np.testing.assert_allclose(
        in_units(batch, last_season(batch, 7)).ravel(), [63, 64, 65, 59, 67, 68, 62], 1e-5
    )


@pytest.mark.parametrize(
    ("frequency", "rows", "season"),
    [("h", 500, 24), ("B", 200, 5), ("MS", 144, 12), ("YS", 60, 1), (None, 400, 17)],
)
def test_the_season_follows_from_the_times_or_the_values(frequency, rows, season):
    times = pd.date_range("1950", periods=rows, freq=frequency) if frequency else range(rows)
    noise = np.random.default_rng(0).normal(size=rows)
    values = (
        noise + np.arange(rows) / 9 + (0 if frequency else 3 * np.sin(np.arange(rows) * 2 * np.pi / season))
    )
    pd.DataFrame({"t": times, "y": values}).to_csv("a.csv")
    data = opened("forecast", "a.csv")
    assert (data.preprocessor.sizes.season, data.preprocessor.roles.targets) == (season, ["y"])


@pytest.mark.slow
def test_the_ett_recipe_is_the_usual_protocol(public_data):
    run = seqyard.train(config="ett", data=public_data / "ett", steps=1, overrides=TINY, quiet=True)
    found = run.evaluate("test")
    assert (found["examples"], round(found["baseline_mse"], 3)) == (2785, 0.512)


def shops(days=range(160)):
    """Two shops of very different sizes, whose sales rise on Saturdays and with an offer."""
    rows = []
    for n in days:
        for shop, size in (("=big", 5000), ("small", 20)):
            rng, day = np.random.default_rng([n, size]), datetime(2024, 1, 1) + timedelta(n)
            offer = rng.choice(["none", "half"], p=[0.7, 0.3])
            sales = size * (1 + (day.weekday() == 5) / 2 + (offer == "half") + rng.normal(0, 0.05))
            known = {"offer": str(offer), "visits": rng.normal(), "floors": 1 + (shop == "=big")}
            rows.append({"day": f"{day:%d/%m/%Y}", "shop": shop, "sales": sales, **known})
    return rows


def asking(rows, steps=7):
    return rows[: -2 * steps] + [row | {"sales": None} for row in rows[-2 * steps :]]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Hardly trained, and with the model that is the quicker to trace."""
    params = {"covariates": "offer", "past_covariates": "visits", "static_covariates": "floors"}
    overrides = {
        **TINY,
        "model.name": "forecaster",
        "params": {**params, "quantiles": [0.025, 0.1, 0.9], "context": 56},
        "optimizer.learning_rate": 0.05,
        "board.show": "all",
        "training.refit": False,
    }
    folder = tmp_path_factory.mktemp("forecast") / "run"
    with eagerly():
        seqyard.train("forecast", data=shops(), steps=2, overrides=overrides, run=folder, quiet=True)
    return seqyard.load(folder)


@pytest.mark.slow
def test_a_category_is_learnt_for_series_of_any_size():
    overrides = {**TINY, "params.covariates": "offer", "params.target": "sales", "training.refit": False}
    run = train_until(
        lambda found: found["mse"] < 0.05, "forecast", data=shops(), overrides=overrides, every=100
    )
    rows = shops(range(100, 207))
    truth = [row["sales"] for row in sorted(rows[-14:], key=lambda row: row["shop"])]
    assert [row["sales"] for row in run.forecast(asking(rows))] == pytest.approx(truth, rel=0.3)
    assert 0.7 < run.metrics["coverage"] < 0.9


def test_a_forecast_is_dated_rows_in_the_tables_units(run):
    rows = shops(range(100, 207))
    found = run.forecast(asking(rows)[::-1])
    assert [(row["shop"], row["day"]) for row in found] == [
        (shop, f"2024-07-{day}") for shop in ("=big", "small") for day in range(19, 26)
    ]
    assert [row["sales"] > 1000 for row in found] == [True] * 7 + [False] * 7
    assert all(row["sales_q10"] < row["sales"] < row["sales_q90"] for row in found)
    alone = run.forecast([row for row in asking(rows) if row["shop"] == "small"])
    assert [row["sales"] for row in alone] == pytest.approx([row["sales"] for row in found[7:]], rel=1e-4)
    with pytest.raises(InputError, match="needs 'offer' for the 7 rows from 2024-07-26 to 2024-08-01"):
        run.forecast(rows)


def test_the_metrics_are_those_of_the_forecasts(run):
    rows, parts = shops(), []
    table = pd.DataFrame(rows)
    for end in range(2 * (136 + 7), 321, 2):  # The test split's windows
        truth, before = (
            table[at - 14 : at].sort_values("shop", kind="stable").sales for at in (end, end - 14)
        )
        found = pd.DataFrame(run.forecast(asking(rows[end - 140 : end])))
        parts.append(found.assign(truth=truth.to_numpy(), before=before.to_numpy()))
    found = pd.concat(parts, ignore_index=True)
    spread = found.shop.map(table[:224].groupby("shop").sales.std(ddof=0))
    naive = table[:272].groupby("shop").sales.agg(lambda own: own.diff(7).abs().mean())
    errors, total = (found.sales - found.truth).abs(), found.truth.sum()
    levels = {0.025: "sales_q2.5", 0.1: "sales_q10", 0.5: "sales", 0.9: "sales_q90"}
    misses = {q: found.truth - found[name] for q, name in levels.items()}
    wanted = {
        "mse": np.square(errors / spread).mean(),
        "mae": (errors / spread).mean(),
        "baseline_mse": np.square((found.before - found.truth) / spread).mean(),
        "mase": (errors.groupby(found.shop).mean() / naive).mean(),
        "wape": errors.sum() / total,
        "bias": found.sales_mean.sum() / total - 1,
        "wql": np.mean(
            [2 * np.maximum(q * miss, (q - 1) * miss).sum() / total for q, miss in misses.items()]
        ),
    }
    figures = run.evaluate("test", errors="errors.jsonl")
    assert {name: figures[name] for name in wanted} == pytest.approx(wanted, rel=1e-3, abs=1e-5)
    inside = found.truth.between(found.sales_q10, found.sales_q90)
    assert figures["coverage"] == pytest.approx(inside.mean(), rel=1e-2)
    worst = json.loads(Path("errors.jsonl").read_text().splitlines()[0])
    by_window = np.square(errors / spread).to_numpy().reshape(-1, 7).mean(axis=1)
    assert worst["mse"] == pytest.approx(by_window.max(), rel=1e-2)
    assert ("validation", "forecast/1") in curves(run.path)


@pytest.mark.slow
def test_predict_reads_a_table_and_writes_csv(run):
    rows = asking(shops(range(60)))
    text, wanted = pd.DataFrame(rows).to_csv(index=False), run.forecast(rows)
    written = cli("predict", run.path, stdin=text).stdout.splitlines()
    assert (
        written == run.predict(text.splitlines())
        and written[0] == "shop,day,sales,sales_q2.5,sales_q10,sales_q90,sales_mean"
    )
    assert [float(row["sales"]) for row in csv.DictReader(written)] == [row["sales"] for row in wanted]
    assert written[1].startswith("'=big,")
    run.predict_table(write("recent.csv", text), "next.parquet")
    assert pd.read_parquet("next.parquet").to_dict("records") == wanted


@pytest.mark.eager
def test_the_saved_model_forecasts_as_predict_does_also_for_a_new_series(run):
    def known(row):
        return [row["offer"] == "half", row["offer"] == "none", row["visits"], row["floors"]]

    context = run.settings.params["context"]
    rows = [row | {"shop": row["shop"].replace("small", "new")} for row in asking(shops(range(context + 7)))]
    rows[9]["sales"] = None
    both = rows[::2], rows[1::2]
    found = served(
        run,
        history=np.array([[[row["sales"]] for row in own[:context]] for own in both], np.float64),
        position=[context] * 2,
        series=["=big", "new"],
        covariates=np.array([list(map(known, own)) for own in both], np.float64),
    )
    wanted = pd.DataFrame(run.forecast(rows))
    assert found.pop("forecast").ravel() == pytest.approx(wanted.sales, rel=1e-3)
    for name in ("q2.5", "q10", "q90", "mean"):
        assert found[name].ravel() == pytest.approx(wanted[f"sales_{name}"], rel=1e-3)
