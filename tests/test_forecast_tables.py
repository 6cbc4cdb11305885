"""What `forecast` makes of a table: its columns, its closed times, and the tables that it is later given."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import seqyard
from seqyard import InputError
from seqyard.kinds.forecast.closures import closed_slots
from servers import serving
from support import EXPORTS, ROOT, TINY, eagerly, opened, served, write

STORED = ROOT / "tests/runs/format-2/forecaster"
DAYS = pd.date_range("2024-01-01", periods=196)
HOURS = pd.date_range("2024-03-04", periods=24 * 42, freq="h")
WEEKS = pd.date_range("2018-01-01", periods=313, freq="W-MON")


def table(name="a.csv", sep=",", **columns):
    pd.DataFrame(columns).to_csv(name, sep=sep, index=False)
    return name


def following(data, count):
    series = data._train.divided.series
    return [
        data.preprocessor.clock.written(series.firsts[0] + series.bounds[1] + n, data._style)
        for n in range(count)
    ]


@pytest.mark.parametrize(
    ("times", "columns"),
    [
        (WEEKS, {"Week": "%V", "Year": "%G"}),
        (WEEKS, {"iso_year": "%G", "month": "%m", "week_no": "W%V"}),
        (WEEKS, {"year": "%G", "yearweek": "%G%V"}),
        (HOURS, {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H"}),
        (HOURS, {"date": "%d/%m/%Y", "Hour": "%H"}),
        (HOURS, {"MESS_DATUM": "%Y%m%d%H"}),
        (DAYS, {"period": "FY%y", "posted": "%F", "year": "%Y", "week": "%V"}),
    ],
)
def test_a_time_in_several_columns_gives_the_clean_tables_rows(times, columns):
    values = np.arange(len(times)) % 17
    clean = opened("forecast", table(date=times, units=values))
    data = opened(
        "forecast", table(**{name: times.strftime(form) for name, form in columns.items()}, units=values)
    )
    assert (data.preprocessor.roles.targets, data.preprocessor.clock, data.preprocessor.sizes) == (
        ["units"],
        clean.preprocessor.clock,
        clean.preprocessor.sizes,
    )
    assert data.fingerprints == clean.fingerprints


def test_a_spreadsheets_count_of_days_is_a_date_under_that_name():
    serials = 45355 + np.arange(len(HOURS)) / 24
    clean = opened("forecast", table(date=HOURS, units=range(len(HOURS))))
    assert (
        opened("forecast", table(Date=serials.round(8), units=range(len(HOURS)))).preprocessor.clock
        == clean.preprocessor.clock
    )
    assert (
        opened("forecast", table(step=range(45355, 45455), units=range(100))).preprocessor.clock.unit
        == "number"
    )


def test_bands_of_age_are_not_taken_for_months():
    ages = ["5-14", "15-24", "25-64", "65+"]
    data = opened("forecast", table(year=np.repeat(range(1960, 2020), 4), age=ages * 60, deaths=range(240)))
    assert (data.preprocessor.roles.time, data.preprocessor.roles.id) == (["year"], ["age"])


def test_spellings_of_an_id_are_one_series_unless_their_times_overlap():
    def ids(shops):
        return opened(
            "forecast", table(date=DAYS.repeat(2), shop=shops, units=range(392))
        )._train.divided.series.ids

    assert ids(["NORTH", "Sud", "north.", "Sud", *["north", "Sud"] * 194]) == ["Sud", "north"]
    assert ids(["aB", "Ab"] * 196) == ["Ab", "aB"]


def test_fiscal_quarters_are_answered_as_such_and_fiscal_months_are_refused():
    quarters = pd.period_range("2005Q1", "2024Q4", freq="Q-JUN")
    data = opened("forecast", table(fiscal_year=quarters.qyear, quarter=quarters.quarter, units=range(80)))
    assert (following(data, 2), data.preprocessor.sizes.season) == (["FY2025 Q1", "FY2025 Q2"], 4)
    with pytest.raises(InputError, match="cannot tell a date from the columns 'FY', 'month'"):
        opened("forecast", table(FY=quarters.qyear, month=quarters.strftime("%b"), units=range(80)))


def test_each_column_of_numbers_is_read_as_a_whole():
    def values(name):
        return opened("forecast", name)._train.divided.series.values.T.tolist()

    small, large = list(range(700, 1680, 5)), list(range(2001, 2197))
    german = [[f"{value:,}".replace(",", ".") for value in column] for column in (large, small)]
    assert values(table(date=DAYS, a=german[0], b=german[1])) == [large, small]
    with pytest.raises(InputError, match=r"line 2, under 'a': '2\.001' could be 2\.001 or 2001"):
        values(table(sep=";", date=DAYS, a=german[0]))
    stored = [734.0, 1.125] * 98
    pd.DataFrame({"date": DAYS, "a": stored}).to_parquet("a.parquet")
    assert values("a.parquet") == [stored]


@pytest.mark.parametrize(
    ("times", "season"),
    [
        (DAYS[DAYS.day_of_week < 6], 6),
        (DAYS[~DAYS.day_of_week.isin([4, 5])], 5),
        (DAYS[DAYS.day_of_week.isin([0, 3])], 2),
        (HOURS[(HOURS.hour >= 8) & (HOURS.hour < 18)], 10),
        (HOURS[HOURS.hour.isin([9, 10, 11, 14, 15]) & (HOURS.day_of_week < 5)], 5),
        (
            HOURS[
                (HOURS.hour >= 9)
                & (HOURS.hour < np.where(HOURS.day_of_week == 5, 12, 17))
                & (HOURS.day_of_week < 6)
            ],
            43,
        ),
        (HOURS[(HOURS.hour >= 8) & (HOURS.hour < 18)].tz_localize("Europe/Berlin"), 10),
        (pd.to_datetime([f"{year}-{month:02}" for year in range(2010, 2024) for month in range(4, 11)]), 7),
    ],
)
def test_only_the_times_that_occur_come_next(times, season):
    past = times[:-12].delete([11, 30])  # Holidays are missing values, not closures.
    data = opened("forecast", table(date=past, units=np.arange(len(past)) % 9))
    assert pd.to_datetime(following(data, 12)).tolist() == times[-12:].tolist()
    assert (data.preprocessor.sizes.season, np.isnan(data._train.divided.series.values).sum()) == (season, 2)


def test_empty_sundays_and_one_special_sunday_are_closed_too():
    units = np.where((DAYS.day_of_week < 6) | (DAYS == "2024-03-10"), np.arange(196), np.nan)
    data = opened("forecast", table(date=DAYS[:-1], units=units[:-1]), split=["140d", "28d", "28d"])
    assert following(data, 1) == ["2024-07-15"]
    assert np.diff(data.divided("valid").cuts).tolist() == [[120, 24, 24]]
    assert any("usually closed: 1, the first at" in line for line in data.report())


def test_rows_that_are_missing_at_random_are_no_closure():
    rng, wrong = np.random.default_rng(0), 0
    for cycle, day in ((7, 1), (12, 1), (168, 24)):
        for _ in range(150):
            steps = np.flatnonzero(rng.random(cycle * rng.choice([2, 3, 6, 30])) < rng.uniform(0.1, 1))
            wrong += len(steps) > 0 and closed_slots(steps, cycle, day).any()
    assert wrong <= 4


def shops(days=DAYS, ahead=0):
    """Both are closed on Sundays, and the south on Wednesdays too. The days `ahead` have no sales yet."""
    rows = []
    for at, day in enumerate(days):
        for shop, size in (("north", 1400), ("south", 30)):
            if day.day_of_week != 6 and (shop, day.day_of_week) != ("south", 2):
                promo = "sale" if day.day_of_year % 5 == 0 else "none"
                sales = size + day.day_of_year % 11 + size // 2 * (promo == "sale")
                sales = sales if at < len(days) - ahead else None
                fair = "fair" if day.day == 3 else ""
                rows.append(
                    {"date": str(day.date()), "shop": shop, "sales": sales, "promo": promo, "fair": fair}
                )
    return pd.DataFrame(rows)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    rows, folder = shops(), tmp_path_factory.mktemp("shops")
    rows.loc[::7, "promo"] = rows.promo[::7].str.upper()
    overrides = {
        **TINY,
        "model.name": "forecaster",
        "params.covariates": ["promo", "fair"],
        "params.context": 18,
        "training.refit": False,
    }
    with eagerly():
        seqyard.train("forecast", data=rows, steps=2, overrides=overrides, run=folder / "run", quiet=True)
    return seqyard.load(folder / "run")


def test_each_series_is_forecast_for_its_own_days(run):
    recent = shops(ahead=7)
    wanted = recent[recent.sales.isna()].sort_values(["shop", "date"])
    assert run.forecast(recent)[["shop", "date"]].values.tolist() == wanted[["shop", "date"]].values.tolist()
    wednesdays = recent[(recent.shop == "north") & (pd.to_datetime(recent.date).dt.day_of_week == 2)][-2:]
    reopened = run.forecast(pd.concat([recent, wednesdays.assign(shop="south")]))
    assert ["south", "2024-07-10"] in reopened[["shop", "date"]].values.tolist()


@pytest.mark.eager
def test_the_exports_forecast_as_the_run_does(run):
    recent = shops(DAYS[14:42], ahead=7)
    wanted = run.forecast(recent)
    exported = seqyard.load(run.export("onnx", format="onnx").path).forecast(recent)
    pd.testing.assert_frame_equal(exported, wanted, rtol=1e-4)
    days = recent.date.unique()
    each = [recent[recent.shop == shop].set_index("date").reindex(days) for shop in ("north", "south")]
    known = [
        np.where(
            own.promo.isna().to_numpy()[:, None],
            np.nan,
            np.c_[own.promo == "none", own.promo == "sale", own.fair == "fair"],
        )
        for own in each
    ]
    found = served(
        run,
        history=np.array([own[["sales"]][:18] for own in each]),
        position=[30, 30],  # Five weeks of six days
        series=["north", "south"],
        covariates=np.array(known),
    )["forecast"][..., 0]
    assert np.argwhere(np.isnan(found)).tolist() == [[1, 2]]
    assert found[~np.isnan(found)] == pytest.approx(wanted.sales.tolist(), rel=1e-4)


def test_a_category_matches_in_any_case_and_is_never_guessed(run):
    recent = shops(ahead=7)
    wanted = run.forecast(recent)
    assert run.forecast(recent.assign(promo=recent.promo.str.title())).equals(wanted)
    assert run.forecast(recent.assign(shop=recent.shop.str.title())).equals(wanted)
    assert not run.forecast(recent.assign(promo="sale")).equals(wanted)
    for cell, message in (
        ("clearance", "had no 'clearance', only 'none', 'sale'"),
        ("", "the cell is empty"),
    ):
        recent.loc[len(recent) - 1, "promo"] = cell
        with pytest.raises(InputError, match=f"line {len(recent) + 1}, under 'promo': .*{message}"):
            run.forecast(table(**recent))


@pytest.mark.filterwarnings("ignore:the model reads the last")
@pytest.mark.parametrize("mark", [".", ",", " "])
def test_a_few_rows_with_thousands_marks_give_the_clean_tables_forecast(run, mark):
    recent = shops(DAYS[-9:], ahead=7).query("shop == 'north'")
    sales = [f"{value:,.0f}".replace(",", mark).replace("nan", "") for value in recent.sales]
    assert run.forecast(table(**recent.assign(sales=sales))) == run.forecast(table(**recent))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (DAYS[6::7], "rows are 1 week apart, and the model's rows are 1 day apart"),
        (DAYS[DAYS.day == 1], "rows are 1 month apart, and the model's rows are 1 day apart"),
        (HOURS, "rows are 1 hour apart, and the model's rows are 1 day apart"),
        (
            DAYS[:20].append(pd.to_datetime(["2025-01-20"])),
            "line 22: '2025-01-20' is far from the other rows",
        ),
        (DAYS, "line 8: '2024-01-07' is at a time of the week or year that the training data did not have"),
        (range(30), "line 2: '0' is not like the training data's times, which had dates"),
    ],
)
def test_a_table_with_other_times_is_refused(run, times, message):
    with pytest.raises(InputError, match=message):
        run.forecast(table(date=times, shop="north", sales=1400, promo="none", fair=""))


def test_a_released_run_keeps_the_reading_that_it_was_trained_with():
    texts = ["734", "1.350"] * 98
    data = opened("forecast", table(date=DAYS, sales=texts), context=14)
    assert data._train.divided.series.values[:2].ravel().tolist() == [734, 1350]
    data.preprocessor.fitted = json.loads((STORED / "fitted.json").read_text())
    with pytest.warns(UserWarning, match="keeps the reading of .*a.csv that it was trained with"):
        data.prepare()
    assert data._train.divided.series.values[:2].ravel().tolist() == [734, 1.35]
    assert "conventions" not in data.fitted


@pytest.mark.eager
def test_the_server_forecasts_as_the_run_does_and_not_past_the_year_9999():
    def lines(end):
        return ["date,sales", *(f"{day.date()},{day.day}" for day in pd.date_range(end=end, periods=20))]

    wanted = seqyard.load(STORED).forecast(write("a.csv", "\n".join(lines("9999-12-24"))))
    with serving(EXPORTS / "forecaster") as server:
        found = server.outputs("/predict", lines("9999-12-24"))
        status, body = server.ask("/predict", {"inputs": lines("9999-12-25")})
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(wanted), rtol=1e-4)
    assert 400 <= status < 500 and "past the year 9999" in str(body)


@pytest.mark.eager
def test_a_window_that_scores_a_training_row_counts_as_trained_on():
    run, file = seqyard.load(shutil.copytree(STORED, "run")), "run/data/train.jsonl"
    # 42 of its 60 rows were trained on. Windows of 7 begin after half a context of 14, at rows 7 to 53.
    found = run.evaluate(data=file)
    assert (found["examples"], found["trained_on"]) == (len(range(7, 54)), len(range(7, 42)))
    assert "trained_on" not in run.evaluate()
    rows = pd.read_json(file, lines=True)
    assert "trained_on" not in run.evaluate(data=rows.assign(sales=rows.sales + 0.5))
