"""A frame in gives a frame out."""

import datetime
import json
import uuid

import pandas as pd
import polars as pl
import pytest

import seqyard
from seqyard import InputError
from seqyard.data import frames
from support import EXPORTS, ROOT, write

TEXTS = ["I was charged twice", None, "how do I return a lamp", "tracking shows nothing"]
LINES = json.loads((ROOT / "tests/runs/format-2/forecaster/answers.json").read_text())["lines"]
DAYS = pd.date_range("2024-02-10", periods=20)
SALES = [int(line.split(",")[1]) for line in LINES[1:]]
NEXT = pd.date_range("2024-03-01", periods=7)


@pytest.fixture(scope="module")
def run():
    return seqyard.load(EXPORTS / "classifier")


@pytest.fixture(scope="module")
def forecaster():
    return seqyard.load(EXPORTS / "forecaster")


@pytest.fixture
def wanted(forecaster):
    """From a file."""
    return pd.DataFrame(forecaster.forecast(write("recent.csv", "\n".join(LINES))))


def test_pandas_keeps_its_index_and_its_columns(run):
    given = pd.DataFrame({"text": TEXTS, "answer": pd.Categorical(list("abab")), "seen": DAYS[:4]})
    given["key"] = [uuid.UUID(int=n) for n in range(4)]
    given["band"] = pd.cut([1, 2, 3, 4], 2)
    given.index = pd.MultiIndex.from_arrays([[3, 3, 1, 0], list("xxyz")], names=["n", None])
    before = given.copy()
    with pytest.warns(UserWarning, match="rows with no text, which get no answer: 1"):
        found = run.predict_table(given)
    pd.testing.assert_frame_equal(given, before)
    pd.testing.assert_frame_equal(found[list(given)], before)
    assert list(found)[5:] == ["answer_2", "probability"]
    assert (found.answer_2.dtype, found.probability.dtype) == ("str", "float64")
    assert found.answer_2.fillna("").tolist() == run.predict(TEXTS)
    best = [answers[0].score for answers in run.answers(list(filter(None, TEXTS)))]
    assert found.probability.dropna().tolist() == best


@pytest.mark.filterwarnings("ignore:the input. rows with no text")
def test_polars_has_the_rows_of_a_file_of_answers(run):
    given = pl.DataFrame({"id": pl.Series([4, 3, 2, 1], dtype=pl.UInt8), "body": TEXTS})
    found = run.predict_table(given, column="body", nbest=2)
    assert run.predict_table(given, "answers.parquet", column="body", nbest=2) == 4
    assert found.rows(named=True) == pl.read_parquet("answers.parquet").rows(named=True)
    assert found.dtypes == [pl.UInt8, pl.String, pl.String, pl.Float64, pl.String, pl.Float64]


@pytest.mark.parametrize("library", [pd, pl])
def test_spans_stay_lists(library):
    tagger = seqyard.load(EXPORTS / "tagger")
    lines = json.loads((ROOT / "tests/runs/format-2/tagger/answers.json").read_text())["lines"]
    spans = [answers[0].details["spans"] for answers in tagger.answers(["to", *lines])]
    assert not spans[0] and spans[1]
    assert tagger.predict_table(library.DataFrame({"text": ["to", *lines]}))["spans"].to_list() == spans


@pytest.mark.parametrize("library", [pd, pl])
def test_a_series_and_an_empty_frame(run, library):
    assert run.predict_table(library.Series(TEXTS[2:]))["answer"].to_list() == run.predict(TEXTS[2:])
    assert list(run.predict_table(library.DataFrame({"text": []})).columns) == ["text", "answer"]


@pytest.mark.filterwarnings("ignore:line 1")
def test_a_first_row_that_looks_like_a_header_is_answered(run):
    assert len(run.predict_table(pd.DataFrame(["text", TEXTS[0]])).answer.dropna()) == 2


def test_a_warning_counts_the_blank_rows_too(run):
    with pytest.warns(UserWarning) as said:
        run.predict_table(pd.DataFrame({"text": [None, "zzz qqq"]}), explain=True, min_probability=0.5)
    assert str(said[-1].message).startswith("line 2: ")


def test_gaps_keep_whole_numbers_and_flags_as_they_are():
    found = frames.with_answers(pd.DataFrame(index=[5, 6]), [{"answer": "a", "n": 1, "flag": True}, {}])
    assert list(map(str, found.dtypes)) == ["str", "Int64", "boolean"]


def test_advice_names_the_arguments(run):
    with pytest.raises(InputError, match=r"3 columns.* as in column='a'\."):
        run.predict_table(pd.DataFrame([dict.fromkeys("abc", "late")]))
    with pytest.raises(InputError, match=r"^the input.*`column` is 'txt', and the columns are 'text'"):
        run.predict_table(pd.DataFrame({"text": TEXTS}), column="txt")
    with pytest.raises(InputError, match="give `output`"):
        run.predict_table("tickets.csv")


@pytest.mark.parametrize(
    "times",
    [
        lambda days: days,
        lambda days: days.as_unit("s"),
        lambda days: days.tz_localize("Asia/Tokyo"),
        lambda days: days.to_period("D"),
        lambda days: pd.Index(days.date),
        lambda days: days.strftime("%Y-%m-%d"),
    ],
)
def test_a_forecasts_times_are_like_the_frames(forecaster, wanted, times):
    given, wanted = pd.DataFrame({"date": times(DAYS), "sales": SALES})[::-1], wanted.assign(date=times(NEXT))
    pd.testing.assert_frame_equal(forecaster.forecast(given), wanted)
    pd.testing.assert_frame_equal(forecaster.predict_table(given.set_index("date")), wanted.set_index("date"))


def test_a_forecast_of_a_series_and_of_polars(forecaster, wanted):
    found = forecaster.forecast(pd.Series(SALES, DAYS, name="sales"))
    assert found.index.equals(NEXT) and found.sales.tolist() == wanted.sales.tolist()
    found = forecaster.forecast(pl.DataFrame({"DATE": list(DAYS.date), "sales": SALES}))
    assert found.rows(named=True) == wanted.assign(date=NEXT.date).to_dict("records")


def test_a_forecasts_notices_are_a_column(forecaster):
    found = forecaster.forecast(pd.DataFrame({"date": DAYS, "sales": SALES})[-3:])
    assert "the table has only 3" in found.notices[0] and found.notices[1:].isna().all()


def test_ids_and_hours_have_their_types_again():
    hour = pd.Timestamp("2024-03-31 01:00", tz="Europe/Paris")  # Summer time begins an hour later.
    given = pd.DataFrame({"shop": pd.Categorical([7, 12]), "item": [3, 4], "time": hour, "y": 1})
    rows = [{"shop": "12", "item": "4", "time": "2024-03-31 02:00:00+01:00", "y": None}]
    found = frames.continuing(given.set_index(["shop", "time"]), rows)
    wanted = given[1:].assign(time=hour + datetime.timedelta(hours=1), y=float("nan"))
    pd.testing.assert_frame_equal(found, wanted.set_index(["shop", "time"]))
    found = frames.continuing(pl.DataFrame({"item": [4], "time": [hour.to_pydatetime()]}), rows)
    assert found.row(0) == ("12", 4, wanted.time[1], None) and found["y"].dtype == pl.Float64


def test_an_index_of_times_is_trained_on_unless_the_rows_are_texts():
    sales = pd.DataFrame({"shop": "north", "sales": SALES}, DAYS)
    assert list(frames.for_training({"train": sales})["train"]) == ["date", "shop", "sales"]
    tweets = pd.DataFrame({"tweet": LINES[1:], "stars": SALES}, DAYS)
    assert list(frames.for_training(tweets)) == ["tweet", "stars"]
    assert list(frames.for_training(sales.assign(ds=DAYS))) == ["shop", "sales", "ds"]
