"""Reading pairs from files."""

import json
from pathlib import Path

import pytest

from seqyard import InputError, read_pairs
from table_files import isolated  # noqa: F401

PAIRS = [("nan", "null"), ('"a", b', "é; <unk>"), ("007", "x\u2028y\x85\xa0z")]
TSV = "".join(f"{source}\t{target}\n" for source, target in PAIRS)
CSV = 'nan,null\n"""a"", b",é; <unk>\n007,x\u2028y\x85\xa0z\n'


def lines(make):
    return "".join(json.dumps(make(*pair), ensure_ascii=False) + "\n" for pair in PAIRS)


def saved(name, text):
    Path(name).write_bytes(text.encode())
    return name


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("a.tsv", TSV, {}),
        ("a.txt", "\ufeff\n" + TSV.replace("\n", "\t\r\n\t\r\n").rstrip("\r\n"), {}),
        ("a.tsv", "Word\tIPA\n" + TSV, {}),
        ("a.tsv", "français\tanglais\n" + TSV, {"header": True}),
        ("a.tsv", "".join(f"{t}\t9\t{s}\n" for s, t in PAIRS), {"source": 3, "target": 1}),
        ("a.tsv", "id\ttarget\tsource\n" + "".join(f"9\t{t}\t{s}\n" for s, t in PAIRS), {}),
        ("a.tsv", "source\ttarget\n" + "".join(f"{t}\t{s}\n" for s, t in PAIRS), {"source": "target"}),
        ("a.txt", TSV.replace("\t", " ||| "), {"separator": " ||| "}),
        ("a.CSV", CSV, {}),
        ("a.csv", "De,En\r\n" + CSV.replace("\n", "\r\n"), {"source": "de", "target": "en"}),
        ("a.csv", 'nan;null\n"""a"", b";"é; <unk>"\n007;x\u2028y\x85\xa0z\n', {}),
        ("a.jsonl", lines(lambda s, t: {"output": t, "id": 1, "input": s}), {}),
        ("a.jsonl", lines(lambda s, t: {"fr": s, "en": t}) + "\n", {}),
        ("a.jsonl", lines(lambda s, t: [s, t]), {}),
        (
            "a.jsonl",
            lines(lambda s, t: {"id": 1, "t": {"en": t, "de": s}}),
            {"source": "t.de", "target": "t.en"},
        ),
    ],
)
def test_each_kind_of_table_gives_the_same_pairs(name, text, options):
    assert list(read_pairs([saved(name, text)], **options)) == PAIRS


def test_json_numbers_and_quoted_line_ends_stay_as_written():
    assert list(read_pairs([saved("a.jsonl", '{"q": 1.50, "a": 10}')])) == [("1.50", "10")]
    assert list(read_pairs([saved("a.csv", '"a\r\nb",c\r\n')])) == [("a\nb", "c")]


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("a.tsv", TSV + "\nlonely\n", {}, "a.tsv, line 5: found 1 column, and line 1 has 2"),
        ("a.tsv", TSV + "a\tb\tc\n", {}, "line 4: found 3 columns"),
        ("a.csv", "My words,\n" + CSV, {}, "line 1: only one cell is filled.*title"),
        ("a.tsv", "a\tb\tc\n", {}, "there are 3 columns.*params.source': 1"),
        ("a.tsv", TSV, {"source": 3}, "params.source is 3, and the columns are 1 to 2"),
        ("a.csv", "word,ipa\n", {"target": "ipaa"}, "Did you mean 'ipa'"),
        ("a.csv", 'a,b\n"c,d\ne,f\n', {}, "a.csv, line 2: not valid CSV"),
        (
            "a.jsonl",
            '{"a": "b", "c": "d"}\n{"a": "b"}',
            {},
            "line 2: wanted text under 'c'; found no such key",
        ),
        ("a.jsonl", '{"a": "b", "c": [1]}', {}, "line 1: wanted text under 'c'; found a list"),
        ("a.json", "[\n", {}, "line 1: wanted one JSON object a line"),
    ],
)
def test_a_faulty_table_is_named_by_its_line(name, text, options, message):
    with pytest.raises(InputError, match=message):
        list(read_pairs([saved(name, text)], **options))


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["train.en", "train.de"], {"source": "en"}),
        (["train.en", "train.de"], {"target": "DE"}),
        (["train.de-en.en", "train.de-en.de", "train.fr"], {"source": "en", "target": "de"}),
        (["src-train.txt", "a-tgt-train.txt"], {}),
    ],
)
def test_parallel_files_by_a_word_in_their_names(names, options):
    for name, text in zip(names, ["a\u2028b\n\nc\rd\n\n", "1\n\n2", "x"], strict=False):
        saved(name, text)
    assert list(read_pairs(sorted(names), **options)) == [("a\u2028b", "1"), ("", ""), ("c\rd", "2")]


def test_parallel_files_whose_names_tell_no_direction_are_a_question():
    with pytest.raises(InputError, match=r"params\.source': 'de'} or .*params\.source': 'en'"):
        read_pairs([saved("t.en", "dog"), saved("t.de", "Hund")])


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["t.src", "t.tgt"], r"t\.src has 3 lines and t\.tgt has 2, so line 3"),
        (["train.csv", "train.tsv"], r"2 candidates for one split: train\.csv, train\.tsv"),
        (["train1.txt", "train2.txt"], "2 candidates"),
    ],
)
def test_files_that_are_not_parallel(names, message):
    with pytest.raises(InputError, match=message):
        list(read_pairs([saved(names[0], "a\nb\nc\n"), saved(names[1], "a\nb\n")]))


def test_shards_of_a_table_follow_one_another_with_or_without_its_header():
    names = [saved("t-10.csv", "k,K\n"), saved("t-1.csv", "en,de\nA,a\n"), saved("t-2.csv", "de,en\nb,B\n")]
    names += [saved(f"t-{number}.csv", f"{number},n\n") for number in range(3, 10)]
    assert list(read_pairs(names, "de", "en")) == [
        ("a", "A"),
        ("b", "B"),
        *(("n", str(number)) for number in range(3, 10)),
        ("K", "k"),
    ]


@pytest.mark.parametrize(
    "name", ["train.{side}.0{n}", "train-0000{n}-of-00002.{side}", "train.{n}.{side}", "{side}_part{n}.txt"]
)
def test_shards_of_parallel_files(name):
    texts = {("de", 0): "eins\nzwei\n", ("de", 1): "drei", ("en", 0): "one\ntwo\n", ("en", 1): "three"}
    names = [saved(name.format(side=side, n=n), text) for (side, n), text in texts.items()]
    pairs = list(read_pairs(names[::-1], "en"))
    assert pairs == [("one", "eins"), ("two", "zwei"), ("three", "drei")]
    assert [(pair.file, pair.line) for pair in pairs] == [(names[2], 1), (names[2], 2), (names[3], 1)]


def test_two_numbered_files_are_shards_if_they_have_columns_and_otherwise_parallel():
    assert list(read_pairs([saved("t.0", "a\tb"), saved("t.1", "c\td")])) == [("a", "b"), ("c", "d")]
    assert list(read_pairs([saved("u.1", "a"), saved("u.2", "b")], source=2)) == [("b", "a")]


def test_a_folder_stands_for_its_files():
    Path("d").mkdir()
    for name, text in {"b.txt": "c\td", "a.txt": "a\tb", "README.md": "About"}.items():
        saved(f"d/{name}", text)
    assert list(read_pairs(["d"])) == [("a", "b"), ("c", "d")]


def test_a_pair_knows_where_it_began():
    pairs = list(read_pairs([saved("a.csv", 'sep=,\nsource,target\n\n"a\nb",c\nd,e\n')]))
    assert [(*pair, pair.file, pair.line) for pair in pairs] == [
        ("a\nb", "c", "a.csv", 4),
        ("d", "e", "a.csv", 6),
    ]
