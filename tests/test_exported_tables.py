"""Tables as other programs leave them: joined, partitioned, or with numbered classes or merged cells."""

import json
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from seqyard import InputError, read_labelled, read_lines, read_pairs, read_table, read_tagged
from seqyard.data.reading import ReadLog, reading, stored_rules
from seqyard.data.splits import find_sources
from seqyard.data.tables.answers import answer_table
from table_files import isolated, logged, saved, table  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TICKETS = [(f"ticket {n}", ["billing", "sign in/out"][n % 2]) for n in range(12)]


def as_released(read, *arguments):
    """For a run that was stored with no version of the rules."""
    with reading(ReadLog(stored_rules({}))):
        return list(read(*arguments))


@pytest.mark.parametrize("header", [("text", "label"), ("Frage", "Art")])
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_repeated_header_is_left_out_and_counted(header, suffix):
    name = table(f"a.{suffix}", header, [*TICKETS[:5], header, *TICKETS[5:], header])
    with pytest.warns(UserWarning, match="repeating the header: 2, the first at"):
        assert list(read_labelled(name)) == TICKETS
    assert header in as_released(read_labelled, name)


def test_files_that_were_joined_end_to_end():
    whole = "\ufeffFrage,Art\n" + "".join(f"{text},{label}\n" for text, label in TICKETS)
    with pytest.warns(UserWarning, match="repeating the header: 1"):
        assert list(read_labelled(saved("c.csv", 2 * whole))) == 2 * TICKETS
    with pytest.warns(UserWarning, match="repeating the header: 1, the first at line 3"):
        joined = saved("a.csv", '\ufeff"source","target"\na,b\n\ufeff"Source","Target"\nc,target\n')
        assert list(read_pairs(joined)) == [("a", "b"), ("c", "target")]
    with pytest.raises(InputError, match="line 3: the header is repeated in another order"):
        list(read_pairs(saved("b.csv", "source,target\na,b\ntarget,source\nd,c\n")))


@pytest.mark.parametrize("folder", ["d", "d/train"])
@pytest.mark.parametrize("given", ["d", "d/**/*.parquet"])
def test_a_label_in_the_folders_names(folder, given):
    frame = pd.DataFrame(TICKETS, columns=["text", "label"]).assign(channel="web", year=[1, 2, 3] * 4)
    frame.to_parquet(folder, partition_cols=["year", "label"])
    saved(f"{folder}/_SUCCESS", "")
    files = find_sources([given], "train")["train"]
    assert sorted(read_labelled(files)) == sorted(TICKETS)
    assert {label for _, label in as_released(read_labelled, files)} == {"web"}
    rows = [(row["text"], int(row["year"])) for row in read_table(files)]
    assert sorted(rows) == sorted(zip(frame.text, frame.year, strict=True))


def test_partitions_of_other_formats_and_of_missing_values():
    saved("d/label=a/part.csv", "id,text\n1,one\n")
    saved("d/label=__HIVE_DEFAULT_PARTITION__/part.jsonl", '{"id": 2, "text": "two"}')
    assert dict(read_labelled("d")) == {"one": "a", "two": None}


def test_a_folders_name_does_not_get_in_the_way_of_pairs():
    for day in (1, 2):
        saved(f"lr=0.1/day={day}/part.jsonl", f'{{"de": "Tag {day}", "en": "day {day}"}}')
    assert list(read_pairs("lr=0.1")) == [("Tag 1", "day 1"), ("Tag 2", "day 2")]
    assert list(next(read_table("lr=0.1"))) == ["de", "en", "day"]


def with_features(columns, **features):
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(columns, metadata=metadata), "a.parquet")
    return "a.parquet"


CLASSES = {"names": ["O", "B-PER"], "_type": "ClassLabel"}


def test_numbered_classes_get_their_names():
    name = with_features({"text": list("abc"), "label": [1, -1, 0]}, text={"_type": "Value"}, label=CLASSES)
    assert list(read_labelled(name)) == [("a", "B-PER"), ("b", None), ("c", "O")]
    assert as_released(read_labelled, name) == [("a", "1"), ("b", "-1"), ("c", "0")]
    answer_table(Path(name), Path("b.parquet"), lambda texts: ({"answer": t} for t in texts), columns={})
    assert [label for _, label in read_labelled("b.parquet", "text")] == ["B-PER", None, "O"]
    with pytest.raises(InputError, match="names 2 classes for 'label', and the column has a higher number"):
        list(read_labelled(with_features({"text": ["a"], "label": [2]}, label=CLASSES)))


@pytest.mark.parametrize(
    "feature", [[CLASSES], *({"feature": CLASSES, "_type": kind} for kind in ("Sequence", "List"))]
)
def test_numbered_tags_get_their_names(feature):
    columns = {"tokens": [["hi", "Ada"], ["not", "tagged"]], "ner_tags": [[0, 1], [-1, -1]]}
    with pytest.warns(UserWarning, match="left out for a missing value .*: 1"):
        assert list(read_tagged(with_features(columns, ner_tags=feature))) == [
            (["hi", "Ada"], ["O", "B-PER"])
        ]


def test_a_merged_cells_value_fills_its_range():
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:C1", "Verbs")
        sheet.write_row("A2", ["n", "source", "target"])
        sheet.write_column("A3", [1, 2, 3, 4, 5])
        sheet.write_column("B3", ["goes", "went", "gone", "alone"])
        sheet.merge_range("C3:C5", "go")
        sheet.merge_range("B7:C7", "put")
    assert logged("a.xlsx")[0] == [
        ("goes", "go"),
        ("went", "go"),
        ("gone", "go"),
        ("alone", ""),
        ("put", "put"),
    ]
    assert as_released(read_pairs, "a.xlsx")[1] == ("went", "")


def test_a_heading_across_the_table_is_no_label():
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["text", "label"])
        sheet.merge_range("A2:B2", "March")
        sheet.write_row("A3", ["hello", "greeting"])
    assert list(read_labelled("a.xlsx")) == [("March", ""), ("hello", "greeting")]


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_a_formula_that_was_never_calculated_stops_only_its_own_column(engine):
    frame = pd.DataFrame({"source": ["a", "b"], "target": ["A", "=UPPER(A3)"], "other": ["x", "y"]})
    frame.to_excel("a.xlsx", index=False, engine=engine)
    with pytest.raises(
        InputError, match=r"row 3: the formula '=UPPER\(A3\)' under 'target' was saved without"
    ):
        logged("a.xlsx")
    assert logged("a.xlsx", target="other")[0] == [("a", "x"), ("b", "y")]
    answer_table(Path("a.xlsx"), Path("b.xlsx"), lambda texts: ({"answer": t} for t in texts), columns={})
    cell = openpyxl.load_workbook("b.xlsx").active["B3"]
    assert (cell.value, cell.data_type) == ("=UPPER(A3)", "s")


def test_a_formula_may_come_to_zero():
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["source", "x", "y"])
        sheet.write("B1", "target")
        sheet.write_formula("B2", "=1-1", value=0)
        sheet.write_formula("B3", "=1+1", value=2)
    assert logged("a.xlsx")[0] == [("x", "0"), ("y", "2")]


def test_a_run_of_the_first_release_keeps_the_guesses_that_it_was_trained_on():
    with pytest.warns(UserWarning, match="keeps the reading that it was trained with"):
        assert as_released(read_pairs, [saved("t.en", "dog"), saved("t.de", "Hund")]) == [("Hund", "dog")]


def test_only_pairs_are_advised_to_read_a_lexicon():
    saved("a.txt", "a some text\n")
    with pytest.raises(InputError, match=r"params\.separator") as caught:
        list(read_labelled("a.txt"))
    assert "lexicon" not in str(caught.value)


def test_advice_says_when_a_plugins_task_lacks_the_setting():
    saved("a.csv", "a;b,c\n")
    with pytest.raises(InputError, match=r"This task has no params\.separator"):
        logged("a.csv", ReadLog(params=["encoding"]))
    with pytest.raises(InputError, match=r"params\.separator': ';'}\.$"):
        logged("a.csv", ReadLog(params=["separator"]))


@pytest.mark.parametrize("before", [0, 3, 5000, 100_000])
def test_a_bad_byte_is_named_by_its_line(before):
    with pytest.raises(InputError, match=rf"line {before + 1}: .*0xe9"):
        list(read_lines(saved("a.txt", "né\n".encode() * before + b"caf\xe9\nmore\n")))


@pytest.mark.parametrize("end", ["\r", "\r\r\n"])
def test_odd_line_ends_with_a_line_feed_in_a_cell(end):
    pairs = list(read_pairs(saved("a.csv", end.join(["source,target", 'a,"b\nc"', "d,e", "f,g", ""]))))
    assert [(*pair, pair.line) for pair in pairs] == [("a", "b\nc", 2), ("d", "e", 4), ("f", "g", 5)]
