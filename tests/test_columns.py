"""Columns are chosen once, on the training split, and found by name in the others."""

import json

import pytest

from seqyard import InputError, read_pairs
from seqyard.data.reading import ReadLog
from table_files import isolated, logged, saved, table  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def trained(name, text, **options):
    """The log as a run would store and restore it."""
    log = ReadLog()
    logged(saved(name, text), log, **options)
    return ReadLog(json.loads(json.dumps(log.columns)))


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
@pytest.mark.parametrize("options", [{}, {"source": 1, "target": 2}])
def test_later_files_are_read_by_name(suffix, options):
    log = trained("train.jsonl", '{"one": "cat", "many": "cats"}', **options)
    assert (log.columns["source"], log.columns["target"]) == ("one", "many")
    dev = table(f"dev.{suffix}", ("id", "MANY", "One"), [(1, "ants", "ant")])
    assert logged(dev, log, **options)[0] == [("ant", "ants")]


def test_a_plugin_may_read_one_file_in_both_directions():
    log = trained("a.csv", "source,target\ncat,cats")
    assert logged("a.csv", log, source=2)[0] == logged("a.csv", log, target="source")[0] == [("cats", "cat")]
    assert logged("a.csv", log)[0] == [("cat", "cats")]


def test_a_header_in_validation_does_not_change_how_training_is_read_again():
    log = trained("train.csv", "cat,cats")
    assert logged(saved("dev.csv", "target,source\nants,ant"), log)[0] == [("ant", "ants")]
    assert logged("train.csv", log)[0] == [("cat", "cats")]


@pytest.mark.parametrize(
    ("training", "later"),
    [("target,source\ncats,cat", "output,input\nants,ant"), ("id,source,target\n1,cat,cats", "2,ant,ants")],
)
def test_a_file_without_the_training_names_that_leaves_no_doubt(training, later):
    assert logged(saved("dev.csv", later), trained("train.csv", training))[0] == [("ant", "ants")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("dev.csv", "ants,ant", "has no header, and .* in an unusual order: 'target', 'source'"),
        ("dev.jsonl", '{"x": "ant", "y": "ants"}', "had 'source' and 'target', and this file has not"),
        ("dev.jsonl", '{"y": "ants", "source": "ant"}', "had 'target', and this file has not"),
    ],
)
def test_any_other_file_without_the_training_names_is_refused(name, text, message):
    log = trained("train.csv", "target,source\ncats,cat")
    with pytest.raises(InputError, match=message):
        logged(saved(name, text), log)


def test_a_file_that_cannot_be_matched_is_refused():
    log = trained("train.jsonl", '{"one": "cat", "many": "cats"}')
    with pytest.raises(InputError, match=r"there are 3 columns.*the training data had 'one' and 'many'"):
        logged(saved("dev.jsonl", '{"a": "1", "b": "2", "c": "3"}'), log)


def test_an_unused_column_is_named_with_the_way_to_join_it():
    rows = [(1, "shout", "cat", "CAT"), (2, "greet", None, "hello")]
    table("a.jsonl", ("id", "instruction", "input", "output"), rows)
    with pytest.raises(
        InputError, match=r"'instruction' may be .*source': \['instruction', 'input'\].*source': 'input'"
    ):
        logged("a.jsonl")
    assert logged("a.jsonl", source="input")[0] == [("cat", "CAT")]
    pairs, notes = logged(saved("b.csv", "source,target,remark\ncat,cats,easy"))
    assert (pairs, "'params.source': ['source', 'remark']" in notes) == ([("cat", "cats")], True)
    assert list(read_pairs(["a.jsonl"], ["instruction", 3])) == [("shout cat", "CAT"), ("greet", "hello")]
    assert next(read_pairs(["a.jsonl"], [3, 2], joiner=" | ")) == ("cat | shout", "CAT")


def test_a_file_that_is_read_twice_is_noted_once():
    log = ReadLog()
    for _ in range(2):
        logged(saved("a.csv", "Title\nid,source,target\n1,a,b"), log)
    assert log.notes == [
        "a.csv: passed over the rows above the table, which begins at line 2: 'Title'",
        "Columns of a.csv: source = 'source', target = 'target'; not used: 'id'",
    ]


def test_columns_of_one_name_are_kept_apart():
    log = trained("a.csv", "text,text\ncat,cats", header=True)
    assert logged("a.csv", log, header=True)[0] == [("cat", "cats")]


@pytest.mark.parametrize("target", [None, "target"])
def test_one_name_for_two_columns_is_a_question(target):
    with pytest.raises(InputError, match=r"columns 2, 3 are all named 'target'.*params\.target': 2"):
        logged(saved("a.csv", "source,target,target\na,b,c"), target=target)
    assert logged("a.csv", target=3)[0] == [("a", "c")]


def test_an_unusual_header_in_another_order_is_a_question():
    log = trained("train.csv", "one,many\ncat,cats")
    with pytest.raises(InputError, match=r"dev\.csv, line 1: .* swapped columns.*params\.header"):
        logged(saved("dev.csv", "many,one\nants,ant"), log)
    log = trained("train.csv", "one,many\ncat,cats", header=True)
    assert logged("dev.csv", log, header=True)[0] == [("ant", "ants")]


@pytest.mark.parametrize(
    ("first", "is_noted"), [("singular,plural", True), ("source,target", False), ("3 July,07-03", False)]
)
def test_a_first_row_that_may_be_a_header_is_not_read_as_data_in_silence(first, is_noted):
    log = ReadLog()
    logged(saved("train.csv", f"{first}\ncat,cats"), log)
    assert any("read as data: 'singular', 'plural'" in note for note in log.notes) == is_noted
    assert any("read as data" in note for note in log.notes) == is_noted
