"""Every format and every way of saving a table gives its rows, or a message with the cause."""

import csv
import datetime
import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from seqyard import InputError, read_lines, read_pairs, read_table
from seqyard.data import compression
from seqyard.data.tables import json_rows
from table_files import PACKERS, isolated, logged, saved, table, workbook  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

HEADER = ("source", "target")
AWKWARD = [("nan", "null"), ('say "hi", then', "a\tb"), ("007", "two\nlines"), ("=1+1", "é 北京")]
PAIRS = [("cat", "cats"), ("dog", "dogs"), ("hen", "hens")]
CSV = "cat,cats\ndog,dogs\nhen,hens\n"
TSV = CSV.replace(",", "\t")
FORMATS = ["csv", "tsv", "json", "jsonl", "parquet", "xlsx", "csv.gz", "tsv.bz2", "json.xz", "jsonl.zst"]


@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_gives_the_same_pairs(suffix):
    assert list(read_pairs([table(f"a.{suffix}", HEADER, AWKWARD)])) == AWKWARD


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_lines_and_parallel_files(suffix):
    assert list(read_lines(saved(f"a.txt{suffix}", "\ufeffé\r\nb"))) == ["é", "b"]
    assert list(read_pairs([saved(f"t.de{suffix}", "Hund"), saved(f"t.en{suffix}", "dog")], "en")) == [
        ("dog", "Hund")
    ]
    whole = Path(saved(f"b.txt{suffix}", str(list(range(999))))).read_bytes()
    for name, content in (("short", whole[:-20]), ("other", b"plain text, not packed")):
        Path(name + suffix).write_bytes(content)
        with pytest.raises(InputError, match=f"{name}{suffix} is damaged, cut short or not"):
            list(read_lines(name + suffix))


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("a.csv", "sep=|\r\n" + CSV.replace(",", "|"), {}),
        ("a.csv", CSV.replace("\n", "\r"), {}),
        ("a.csv", CSV.replace("\n", "\r") + "\n" + "\r" * 2, {}),
        ("a.csv", CSV.replace(",", ', "').replace("\n", '"\n'), {}),
        ("a.csv", "".join(f",{line}\n" for line in CSV.split()), {}),
        ("a.csv", ",one,many\n0,cat,cats\n1,dog,dogs\n2,hen,hens\n", {}),
        ("a.tsv", '"cat"\t"cats"\n"dog"\t"dogs"\n"hen"\t"hens"', {}),
        ("a.tsv", TSV.replace("dog\t", '"dog"\t'), {"quoting": True}),
        ("a.json", json.dumps(PAIRS), {}),
        ("a.json", json.dumps({"v": 1, "data": [{"q": q, "a": a} for q, a in PAIRS]}, indent=2), {}),
        ("a.jsonl", json.dumps([{"q": q, "a": a} for q, a in PAIRS]), {}),
    ],
)
def test_ways_of_saving(name, text, options):
    assert list(read_pairs([saved(name, text)], **options)) == PAIRS


def test_carriage_returns_end_lines_in_a_file_longer_than_any_line_may_be():
    lines = ["abc", "", "defg", "h"] * 5
    for end in ("", "\r", "\r\n"):
        assert list(read_lines(saved("a", "\r".join(lines) + end), longest=4)) == lines
    with pytest.raises(InputError, match="line 2: it is too long"):
        list(read_lines(saved("a", "a\r" + "b" * 99), longest=4))


@pytest.mark.parametrize(
    ("above", "options"),
    [
        ("Plurals,\n,\nsource,target\n", {}),
        ("Values,\nsource,target\n", {}),
        ("# Exported: May 1, 2020\n# By: me\nsource,target\n", {}),
        ("Exported,2020\n\nsource,target\n", {}),
        ("Exported,2020\none,many\n", {"source": "one"}),
        ("Plurals,\none,many\n", {"header": True}),
        ("Plurals\n", {}),
        ("Plurals,\n\n", {}),
    ],
)
def test_rows_above_the_table_are_passed_over_and_named(above, options):
    pairs, notes = logged(saved("a.csv", above + CSV), **options)
    assert pairs == PAIRS
    assert "passed over the rows above the table, which begins at line" in notes
    with pytest.warns(UserWarning, match=above[:6]):
        assert list(read_pairs(["a.csv"], **options)) == PAIRS


def test_a_pair_that_looks_like_a_header_is_a_question():
    with pytest.raises(InputError, match=r"line 4: 'question, answer' could be a pair.*params\.header"):
        list(read_pairs([saved("a.csv", CSV + "question,answer")]))
    assert list(read_pairs(["a.csv"], header=False)) == [*PAIRS, ("question", "answer")]


@pytest.mark.parametrize(
    "pairs",
    [
        [('5"', "inches"), ('"Hello."', "quoted")],
        [('"', "O"), ("a", "O"), ('""', "O"), ('"', "O")],
        [('"a', 'b"'), ("c", "d")],
        [('"Go," he said', "x"), ('"a ""b"""', "y")],
    ],
)
def test_stray_quote_marks_in_a_tsv_stay_data(pairs):
    assert list(read_pairs([saved("a.tsv", "\n\n".join(map("\t".join, pairs)))])) == pairs


def test_quote_marks_that_may_be_either_are_a_question():
    saved("a.tsv", TSV + '"Hello."\tx')
    with pytest.raises(InputError, match=r"""such as '"Hello\."'\. Set params\.quoting"""):
        list(read_pairs(["a.tsv"]))
    assert list(read_pairs(["a.tsv"], quoting=False))[-1] == ('"Hello."', "x")


CELLS = st.text('ab ,;"\n', max_size=5).map(lambda text: f"x{text}x")


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.sampled_from(",;\t"), st.booleans())
def test_whatever_pythons_writer_writes_is_read_back(pairs, separator, quote_all):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=int(quote_all)).writerows([HEADER, *pairs])
    assert list(read_pairs([saved("a.csv", text.getvalue())])) == pairs


@pytest.mark.filterwarnings("ignore")
@given(st.text('a1,;\t"\r\n\0 #[]{}:', max_size=30), st.sampled_from(["a.csv", "a.tsv", "a.json", "a.jsonl"]))
def test_any_text_gives_pairs_or_a_message(text, name):
    with suppress(InputError):
        assert all(
            len(pair) == 2 and all(type(t) is str for t in pair) for pair in read_pairs([saved(name, text)])
        )


def test_two_separators_that_both_fit_are_a_question():
    saved("a.csv", "cat;cats, many\ndog;dogs, many\n")
    with pytest.raises(InputError, match=r"both commas .* and semicolons .*params\.separator': ';'"):
        list(read_pairs(["a.csv"]))
    assert next(read_pairs(["a.csv"], separator=";")) == ("cat", "cats, many")
    assert next(read_pairs([saved("b.csv", 'a,"b;c"\n')])) == ("a", "b;c")
    assert next(read_pairs([saved("c.csv", "a,N;PL\nb,V;PST;1\n")])) == ("a", "N;PL")


def test_a_lexicon_is_cut_at_its_first_space():
    saved("a.dict", ";;; A comment\ncat  K AE T\n\nox\tAA K S\n")
    with pytest.raises(InputError, match=r"params\.lexicon': True"):
        list(read_pairs([saved("b.dict", "cat K AE T\n")]))
    assert logged("a.dict", lexicon=True)[0] == [("cat", "K AE T"), ("ox", "AA K S")]


@pytest.mark.parametrize("suffix", ["jsonl", "json", "parquet"])
def test_missing_values_are_left_out_and_counted(suffix):
    rows = [("nan", 1.5), ("owl", float("nan")), (None, 2.5), ("null", 3.5)]
    pairs, notes = logged(table(f"a.{suffix}", HEADER, rows))
    assert [(*pair, pair.line) for pair in pairs] == [("nan", "1.5", 1), ("null", "3.5", 4)]
    assert "left out for a missing value (null, NaN or an error): 2" in notes


def test_parquets_types_are_read_as_a_csv_would_spell_them():
    columns = {
        "t": [{"de": "Hund", "en": "dog"}],
        "share": pa.array([0.1], pa.float32()),
        "when": pa.array([86_400 * 10**9 + 1], pa.timestamp("ns")),
        "tags": [["A", "B"]],
        "kind": pa.array(["pet"]).dictionary_encode(),
        "ok": [True],
    }
    pq.write_table(pa.table(columns), "a.parquet")
    assert list(read_table("a.parquet")) == [
        {"t.de": "Hund", "t.en": "dog", "share": "0.1", "when": "1970-01-02 00:00:00"}
        | {"tags": ["A", "B"], "kind": "pet", "ok": "true"}
    ]


def test_a_workbooks_cells_are_read_as_they_are_shown():
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(2, 1, HEADER)
        sheet.write_row(3, 1, [12.0, 0.1 + 0.2])
        sheet.write(4, 1, 7, book.add_format({"num_format": "000"}))
        sheet.write(4, 2, datetime.date(2024, 2, 1), book.add_format({"num_format": "d/m/yy"}))
        sheet.write_row(5, 1, ["a\r\nb"])
        sheet.write_formula(5, 2, "=1+1", value=2)
        sheet.write(6, 1, "lost")
        sheet.write_formula(6, 2, "=NA()", value="#N/A")
        sheet.write(7, 1, "alone")
        sheet.write(7, 16_000, "a far-away remark")
    pairs, notes = logged("a.xlsx")
    assert pairs == [("12", "0.3"), ("007", "2024-02-01"), ("a\r\nb", "2"), ("alone", "")]
    assert ([pair.line for pair in pairs], "1, the first at row 7" in notes) == ([4, 5, 6, 8], True)


def test_the_sheet_is_the_one_with_a_table_or_else_a_question():
    pairs, notes = logged(workbook("a.xlsx", About=[["Exported by me"]], Words=PAIRS))
    assert (pairs, "read the sheet 'Words', not 'About'" in notes) == (PAIRS, True)
    workbook("b.xlsx", Old=[("a", "b")], New=PAIRS)
    with pytest.raises(InputError, match=r"several sheets of data: 'Old', 'New'.*params\.sheet"):
        list(read_pairs(["b.xlsx"]))
    assert list(read_pairs(["b.xlsx"], sheet="new")) == list(read_pairs(["b.xlsx"], sheet=2)) == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", "text", "cannot read a.xlsx as a workbook"),
        ("a.parquet", "text", "cannot read a.parquet as Parquet"),
        ("a.parquet.gz", "text", "has its own compression"),
        ("a.xls", "text", "save it as CSV"),
        ("a.json", '[\n\n{"a": 1},\n]', r"line 4: .*found '\]'"),
        ("a.json", '{\n"a": 1}', "one JSON value"),
        ("a.jsonl", '{"a": 1, "b": 2}\n[1, 2]', "line 2: wanted an object"),
        ("a.csv", "a,b\nc\rd,e\nf,g\n", "line 2: .*carriage return"),
        ("a.csv", 'a,"' + "b\n" * 300_000, "line 1: not valid CSV"),
    ],
    ids=lambda value: value[:12],
)
def test_a_file_that_cannot_be_read_says_why(name, content, message):
    with pytest.raises(InputError, match=message):
        list(read_pairs([saved(name, content)]))


def test_read_table_gives_roles_lists_and_missing_values():
    rows = [{"id": 1, "words": ["a", "b"], "label": "x"}, {"id": 2, "words": ["c"]}]
    saved("a.jsonl", "\n".join(map(json.dumps, rows)))
    roles = {"source": ["id", "words"], "target": None}
    records = list(read_table("a.jsonl", roles, usual={"target": ["label"]}, keep_missing=True))
    assert records == [{"source": ["1", ["a", "b"]], "target": "x"}, {"source": ["2", ["c"]], "target": None}]
    assert (records[1].file, records[1].line) == ("a.jsonl", 2)
    assert list(read_table(saved("b.csv", "day;load;load\n1;2,5;3\n"))) == [
        {"day": "1", "2": "2,5", "3": "3"}
    ]


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(compression, "ALWAYS_ALLOWED", 1_000_000)
    monkeypatch.setattr(compression, "LARGEST_RATIO", 2)


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize("unit", ["a\tb\n", "aaaa"], ids=["lines", "one line"])
def test_a_file_that_expands_too_far_is_refused_before_its_first_line(small_limit, suffix, unit):
    with pytest.raises(InputError, match=r"expands to over 1 MB.*unpack it first"):
        next(read_lines(saved(f"a.tsv{suffix}", unit * 250_001)))


def test_workbooks_that_expand_too_far(small_limit):
    workbook("repeated.xlsx", data=[("x" * 30_000, "y")] * 50)
    with zipfile.ZipFile(workbook("packed.xlsx", data=PAIRS), "a", zipfile.ZIP_DEFLATED) as file:
        file.writestr("xl/more.xml", " " * 1_000_001)
    with xlsxwriter.Workbook("sparse.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        sheet.write(1_048_575, 16_383, "far")
    for name in ("repeated.xlsx", "packed.xlsx", "sparse.xlsx"):
        with pytest.raises(InputError, match=f"{name} expands to over 1 MB"):
            next(read_pairs([name]))


@pytest.mark.parametrize(
    "column",
    [
        ["x" * 10_000] * 200,
        [["x" * 10_000] * 200],
        pa.array(["x" * 10_000] * 200).dictionary_encode(),
        [0] * 200_000,
    ],
    ids=["texts", "a list", "categories", "rows"],
)
def test_parquet_that_expands_too_far(small_limit, column):
    pq.write_table(pa.table({"a": column}), "a.parquet")
    with pytest.raises(InputError, match="expands to over 1 MB"):
        next(read_table("a.parquet"))


def test_a_json_array_has_a_limit_that_json_lines_have_not(monkeypatch):
    monkeypatch.setattr(json_rows, "LARGEST_DOCUMENT", 100)
    with pytest.raises(InputError, match=r"the limit is 100 characters\. Save it as JSON Lines"):
        next(read_pairs([table("a.json", HEADER, PAIRS)]))
    assert list(read_pairs([table("a.jsonl", HEADER, PAIRS)])) == PAIRS
    monkeypatch.setattr(json_rows, "MOST_VALUES", 20)
    with pytest.raises(InputError, match="too many values"):
        next(read_pairs([saved("b.json", json.dumps([{}] * 11))]))
