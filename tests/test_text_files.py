"""Running text from tables, and tables that are only text."""

import json
from pathlib import Path

import pytest

from seqyard import InputError, read_texts
from seqyard.data.reading import ReadLog, reading
from seqyard.text.splitter import Splitter, learn_subwords
from table_files import isolated, saved, table  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

POSTS = [(1, "2024-01-02", "Café opens.\nIt shuts."), (2, "2024-01-03", 'A "quote".')]
LINES = ["Café opens.", "It shuts.", 'A "quote".']


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl.gz", "parquet", "xlsx"])
def test_the_one_column_of_text_is_read_from_a_file_or_its_folder(suffix):
    saved("d/README.md", "About the posts")
    name = table(f"d/posts.{suffix}", ("n", "day", "post"), POSTS)
    assert list(read_texts([name])) == list(read_texts(["d"])) == LINES


def test_several_columns_of_text_are_a_question_that_is_answered_once():
    table("train.jsonl", ("title", "text"), [("A", "a")])
    with pytest.raises(InputError, match=r"'title', 'text'.*params\.column"):
        list(read_texts(["train.jsonl"]))
    with reading(ReadLog()):
        assert list(read_texts(["train.jsonl"], 2)) == ["a"]
        assert list(read_texts([table("valid.csv", ("text", "title"), [("b", "B")])], 2)) == ["b"]


def test_tables_among_source_code_are_text():
    files = {"a.csv": "x,y", "b.json": '[{"text": "t"}]', "main.py": "print('hello')"}
    for name, text in files.items():
        saved(f"src/{name}", text)
    assert list(read_texts(["src"])) == list(files.values())
    assert list(read_texts(["src"], pattern="*.json", table=False)) == [files["b.json"]]
    assert list(read_texts(["src"], pattern="*.json")) == ["t"]


def test_a_json_document_is_text():
    text = json.dumps({"name": "app", "files": ["a", "b"]}, indent=1)
    assert list(read_texts([saved("d/package.json", text)])) == list(read_texts(["d"])) == text.split("\n")


def test_a_folder_that_is_mostly_tables_is_a_question():
    Path("d").mkdir()
    table("d/posts.jsonl", ("n", "day", "post"), POSTS)
    saved("d/notes.txt", "x")
    with pytest.raises(InputError, match=r"mostly tables.*params\.table"):
        next(read_texts(["d"]))
    with pytest.warns(UserWarning, match=r"passed over, for not being tables: notes\.txt"):
        assert list(read_texts(["d"], table=True)) == LINES


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_folder_loses_its_pictures_but_no_text(encoding):
    saved("d/a.txt", "Tea.")
    saved("d/b.png", b"\x89PNG\r\n\x1a\n\0\0\0")
    with pytest.warns(UserWarning, match=r"left out .*b\.png"):
        assert list(read_texts(["d"])) == ["Tea."]
    saved("d/c.txt", "Café.".encode(encoding))
    with pytest.raises(InputError, match=r"c\.txt, line 1: the file is not utf-8.*params\.pattern"):
        list(read_texts(["d"]))


RESERVED = ["a▁b ▁ c", "▁start end▁", "x▅y ▅▅ z", "\0a\0\0 b", "\\▁ \\ ▁▅\0"]


@pytest.mark.parametrize("training", [RESERVED, ["plain words"], ["▅"]])
def test_sentencepieces_own_characters_come_back_whole(training):
    splitter = Splitter("subword", subwords=learn_subwords(training, 40, "NFC"))
    assert [splitter.join(splitter.split(text)) for text in RESERVED] == RESERVED


def test_a_line_is_learned_though_it_holds_sentencepieces_mark_for_the_unknown():
    splitter = Splitter("subword", subwords=learn_subwords(["hello ▅ hello"] * 5, 40, "NFC"))
    assert splitter.split("hello▅") == ["▁hello", "▅"]
