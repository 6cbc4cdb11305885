"""`Run.predict` of frames, rows and missing texts."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import seqyard
from seqyard import InputError
from seqyard.data.tables.writers import csv_lines
from seqyard.reporting.results import forecast_cells
from support import EXPORTS, ROOT

TEXTS = ["I was charged twice", None, "how do I return a lamp", "tracking shows nothing"]
LINES = json.loads((ROOT / "tests/runs/format-2/forecaster/answers.json").read_text())["lines"]


@pytest.fixture(scope="module")
def run():
    return seqyard.load(EXPORTS / "classifier")


@pytest.fixture(scope="module")
def forecaster():
    return seqyard.load(EXPORTS / "forecaster")


@pytest.mark.parametrize(
    "given",
    [
        pd.DataFrame({"id": [7, 8, 9, 10], "text": TEXTS}, index=[3, 1, 2, 0]),
        pd.DataFrame({"label": ["a", "b", "c", "d"], "text": TEXTS}),
        pd.DataFrame(TEXTS),
        pl.DataFrame({"text": TEXTS}),
        [{"text": text} for text in TEXTS],
        [(text, "any") for text in TEXTS],
        np.array(TEXTS, object)[:, None],
        pd.Series(TEXTS),
        pd.Series(TEXTS, dtype="string"),
        pl.Series(TEXTS),
        [text or np.nan for text in TEXTS],
    ],
)
def test_each_row_gets_its_own_answer(run, given):
    wanted = [run.predict([text])[0] if text else "" for text in TEXTS]
    assert len(set(wanted)) == 4
    assert run.predict(given) == wanted


def test_an_empty_frame_has_no_answers(run):
    assert run.predict(pd.DataFrame({"text": []})) == []


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"text": TEXTS}, "found a dict"),
        ([dict.fromkeys("abc", "late")], r"the input.*3 columns, 'a', 'b', 'c'\. Give the column itself"),
        (ROOT / "README.md", "For a file, use predict_table"),
        (iter([{"text": "late"}]), "line 1: wanted a text; found {'text'"),
        (["late", object()], "line 2: wanted a text"),
    ],
)
def test_what_is_neither_texts_nor_rows_is_refused(run, given, message):
    with pytest.raises(InputError, match=message):
        run.predict(given)


@pytest.mark.parametrize(
    ("split", "call"),
    [
        ("train", lambda rows: seqyard.train("classify", data=rows)),
        ("valid", lambda rows: seqyard.load(ROOT / "tests/runs/format-2/classifier").evaluate(data=rows)),
    ],
)
def test_a_fault_in_rows_to_read_is_named_by_its_split_and_row(split, call):
    with pytest.raises(InputError, match=f"^the {split} data, row 1: there are 3 columns"):
        call([dict.fromkeys("abc", "late")] * 2)


def test_rows_and_lines_are_answered_with_no_room_for_a_file(run, forecaster, monkeypatch):
    header, *rows = (line.split(",") for line in LINES)
    wanted = run.predict(TEXTS), forecaster.predict(LINES)
    monkeypatch.setattr("tempfile.tempdir", "/no/such/folder")
    assert run.predict([{"text": text} for text in TEXTS]) == wanted[0]
    assert forecaster.predict(pd.DataFrame(rows, columns=header)) == wanted[1]
    assert forecaster.predict(["\ufeff" + "\r\n".join(LINES)]) == wanted[1]


def test_a_fault_in_a_table_to_forecast_is_named_by_its_row(forecaster):
    with pytest.raises(InputError, match=r"^the input, row 2: found 1 values; row 1 has 2"):
        forecaster.forecast([("a", 1), ("b",)])
    with pytest.raises(InputError, match=r"^the input, line 3: not valid CSV"):
        forecaster.predict([*LINES[:2], '"a"b'])
    with pytest.raises(InputError, match=r"^the input should be a list of rows, a frame or a path"):
        forecaster.forecast({"date": ["2024-01-01"]})


def test_a_forecast_warns_of_twenty_notices_of_a_code_and_its_table_keeps_all():
    def rows(code, count):
        return [{"y": n, "notices": [{"code": code, "message": f"{code} {n}."}]} for n in range(count)]

    with pytest.warns(UserWarning) as said:
        cells = forecast_cells([*rows("short", 22), {"y": -1}, *rows("ended", 1)], keeps_notices=True)
    assert [str(one.message) for one in said] == [
        *(f"short {n}." for n in range(19)),
        "short 19. Later ones like it get no warning.",
        "ended 0.",
    ]
    assert csv_lines(cells[-2:]) == ["y,notices", "-1,", "0,ended 0."]
    assert cells[21] == {"y": 21, "notices": "short 21."}
