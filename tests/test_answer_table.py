"""A table goes in, and the same table comes out with the answers."""

import datetime
import gc
import json
import resource
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from seqyard import InputError
from seqyard.data.reading import ReadLog
from seqyard.data.tables.answers import answer_table
from seqyard.data.tables.cells import Layout
from seqyard.data.tables.writers import Sheet, write_table
from table_files import isolated, logged, saved, table, workbook  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TRAINED = {"source": "word", "target": "plural", "_header": ["word", "plural"]}
READERS = {
    "csv": lambda name: pd.read_csv(name, dtype=str, keep_default_na=False),
    "tsv": lambda name: pd.read_csv(name, dtype=str, keep_default_na=False, sep="\t"),
    "jsonl": lambda name: pd.read_json(name, dtype=False, lines=True),
    "json": lambda name: pd.read_json(name, dtype=False),
    "parquet": pd.read_parquet,
    "xlsx": lambda name: pd.read_excel(name, dtype=str, keep_default_na=False),
}


def shout(texts):
    return ({"answer": text.upper()} for text in texts)


def answered(source, target, columns=TRAINED, answer=shout, column=None, **layout):
    answer_table(Path(source), Path(target), answer, columns=columns, column=column, layout=Layout(**layout))
    return Path(target)


@pytest.mark.parametrize(
    ("source", "target"),
    [*((suffix, suffix) for suffix in READERS), ("xlsx", "csv.gz"), ("parquet", "jsonl.xz"), ("csv", "xlsx")],
)
def test_the_rows_come_back_with_a_new_column(source, target):
    rows = [("007", 'say "é",\tb', "old"), ("1.50", "two\nlines", "nan")]
    name = table(f"in.{source}", ("code", "word", "Answer"), rows)
    assert answer_table(Path(name), Path(f"out.{target}"), shout, columns=TRAINED) == 2
    frame = READERS[target.partition(".")[0]](f"out.{target}")
    assert list(frame.columns) == ["code", "word", "Answer", "answer_2"]
    assert list(frame.itertuples(index=False, name=None)) == [(*row, row[1].upper()) for row in rows]


@pytest.mark.parametrize(
    ("text", "columns", "options", "expected"),
    [
        ("word\ncat\n", TRAINED, {}, "word,answer\ncat,CAT\n"),
        ("cat\nyes; no\ndog\n", TRAINED, {}, "cat,CAT\nyes; no,YES; NO\ndog,DOG\n"),
        ("cat,cats\n", {}, {}, "cat,cats,CAT\n"),
        ("id;text\n1;cat\n", {}, {}, "id;text;answer\n1;cat;CAT\n"),
        ("word,other\na,b\n", TRAINED, {"column": "other"}, "word,other,answer\na,b,B\n"),
        ("x,y,z\n", {"source": 3, "target": 1, "_header": [""] * 3}, {}, "x,y,z,Z\n"),
        ("b,a\nx,y\n", {"source": ["a", "b"], "_joiner": "|"}, {}, "b,a,answer\nx,y,Y|X\n"),
        ("title,body\nx,y\n", {"column": "body"}, {}, "title,body,answer\nx,y,Y\n"),
        ("word,plural\ncat\n", TRAINED, {}, "word,plural,answer\ncat,,CAT\n"),
    ],
)
def test_which_column_is_answered(text, columns, options, expected):
    assert answered(saved("in.csv", text), "out.csv", columns, **options).read_text() == expected


def test_a_runs_own_log_tells_the_column():
    log = ReadLog()
    logged(saved("train.jsonl", '{"one": "cat", "many": "cats"}'), log)
    assert answered(saved("a.csv", "many,one\nx,y\n"), "b.csv", log.columns).read_text().endswith("x,y,Y\n")


def test_json_keeps_its_nesting_its_numbers_and_its_gaps():
    lines = ['{"t": {"de": "ja"}, "n": 1.50, "tags": [1, null]', '{"t": {"de": null}, "more": true']
    saved("in.jsonl", "".join(f"{line}}}\n" for line in lines))
    with pytest.warns(UserWarning, match="rows with no text, which get no answer: 1"):
        written = answered("in.jsonl", "out.jsonl", {"source": "t.de"}).read_text()
    assert written == f'{lines[0]}, "answer": "JA"}}\n{lines[1]}, "answer": null}}\n'


def test_parquet_keeps_its_types():
    first = pa.table({"word": ["a"], "n": pa.array([1], pa.int8()), "t": [{"x": datetime.date(2024, 1, 2)}]})
    pq.write_table(first, "in.parquet")
    assert pq.read_table(answered("in.parquet", "out.parquet")) == first.append_column("answer", [["A"]])


FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=cmd()"]


def test_text_in_a_csv_never_becomes_a_formula():
    table("in.jsonl", ("word", "=n"), [(text, -1.5) for text in FORMULAS])
    frame = READERS["csv"](answered("in.jsonl", "out.csv"))
    assert list(frame.columns) == ["word", "'=n", "answer"]
    assert frame.to_numpy().tolist() == [[f"'{t}", "-1.5", f"'{t.strip().upper()}"] for t in FORMULAS]


def test_text_in_a_workbook_is_text_and_numbers_are_numbers():
    texts = [*FORMULAS, "#N/A"]
    table("in.csv", ("word", "n", "code"), [(text, "-1.5", "007") for text in texts])
    _, *rows = openpyxl.load_workbook(answered("in.csv", "out.xlsx")).active.iter_rows()
    assert [[cell.value for cell in row[:3]] for row in rows] == [[text, -1.5, "007"] for text in texts]
    assert {"".join(cell.data_type for cell in row) for row in rows} == {"snss"}
    assert b"<f>" not in zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")


def test_a_workbook_keeps_dates_and_control_characters():
    workbook("in.xlsx", data=[("word", "day"), ("a\x01\rb", datetime.date(2024, 2, 1))])
    answered("in.xlsx", "out.xlsx")
    assert json.loads(answered("out.xlsx", "out.jsonl").read_text()) == {
        "word": "a\x01\rb",
        "day": "2024-02-01",
        "answer": "A\x01\rB",
        "answer_2": "A\x01\rB",
    }


@given(st.lists(st.sampled_from(["<r>", "</r>", "_x0041_", "x0042_", "\x01", "&", " ", "\n", "a", "{=1}"])))
@example(["<r>", "</r>"])
@example(["<r>", "\x01", "_x0041_", "&", "</r>"])
@example(["_x0041_", "x0042_"])
def test_any_text_comes_back_from_a_workbook(parts):
    text = "".join(parts)
    write_table(Path("a.xlsx"), Sheet(["source", "target"], [[text, "end"]]))
    assert logged("a.xlsx")[0] == [(text, "end")]


def test_a_workbook_keeps_every_type_of_cell():
    cells = [True, 3, 1.5, datetime.datetime(2024, 2, 1, 3, 4), datetime.time(3, 4), datetime.timedelta(2)]
    write_table(Path("a.xlsx"), Sheet([], [[*cells, datetime.date(1850, 1, 2), 10**15 + 1]], False))
    assert list(openpyxl.load_workbook("a.xlsx").active.values) == [(*cells, "1850-01-02", str(10**15 + 1))]


@pytest.mark.filterwarnings("error")  # Such as of an error in a half-written file's destructor
@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "csv", "jsonl.gz"])
def test_a_full_disk_is_one_line_and_leaves_nothing(suffix):
    table("in.csv", ["word"], [[f"w{n * 7919 % 10007}"] for n in range(2000)])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(InputError, match=rf"^cannot write out\.{suffix}: .*File too large\.$"):
            answered("in.csv", f"out.{suffix}")
        gc.collect()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("id,text2,word2\n1,x,y\n", "as in column=1"),
        ("word\ncafé\n".encode("cp1252"), "as in encoding='cp1252'"),
    ],
)
def test_advice_names_the_options_of_predict(content, advice):
    with pytest.raises(InputError, match=advice) as caught:
        answered(saved("in.csv", content), "out.csv")
    assert "params." not in str(caught.value)


def test_nothing_is_overwritten_and_a_failure_leaves_nothing():
    def failing(texts):
        raise InputError("too long")

    saved("d/in.csv", "word\ncat\n")
    for target, message in [
        ("d/in.csv", "exists already"),
        ("d/out.pdf", "cannot tell how to write"),
        ("d/no/out.csv", "cannot write"),
        ("d/out.csv", "too long"),
    ]:
        with pytest.raises(InputError, match=message):
            answered("d/in.csv", target, answer=failing)
    assert {path.name: path.read_text() for path in Path("d").iterdir()} == {"in.csv": "word\ncat\n"}
