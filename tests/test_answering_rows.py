"""`Run.predict` of frames, rows and missing texts."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import seqyard
from seqyard import InputError
from support import EXPORTS, ROOT

TEXTS = ["I was charged twice", None, "how do I return a lamp", "tracking shows nothing"]


@pytest.fixture(scope="module")
def run():
    return seqyard.load(EXPORTS / "classifier")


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


def test_a_frame_is_forecast_as_its_lines_are():
    lines = json.loads((ROOT / "tests/runs/format-2/forecaster/answers.json").read_text())["lines"]
    header, *rows = (line.split(",") for line in lines)
    run = seqyard.load(EXPORTS / "forecaster")
    assert run.predict(pd.DataFrame(rows, columns=header)) == run.predict(lines)


def test_no_message_names_the_temporary_file_of_rows():
    rows = [dict.fromkeys("abc", "late")] * 2
    calls = {
        "the train data": lambda: seqyard.train("classify", data=rows),
        "the valid data": lambda: seqyard.load(ROOT / "tests/runs/format-2/classifier").evaluate(data=rows),
        "the input": lambda: seqyard.load(EXPORTS / "forecaster").forecast(rows),
    }
    for name, call in calls.items():
        with pytest.raises(InputError, match=name) as error:
            call()
        assert "seqyard-rows" not in str(error.value)
