"""Files of raw text with spans by character offset, as each tool exports them."""

import csv
import io
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqyard import InputError, read_tagged
from seqyard.kinds.tag.spans import spans_in
from support import opened, write

TEXTS = [
    ("Nothing here.", []),
    (' Rain in "Cape Town", next Friday?', [(10, 19, "CITY"), (22, 33, "DATE")]),
    ("Fly to\nOslo!", [(7, 11, "CITY")]),
]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def objects(spans, start="start", end="end", **more):
    return [{start: a, end: b, "label": label, **more} for a, b, label in spans]


def values(text, spans):
    return [{"start": a, "end": b, "text": text[a:b], "labels": [label]} for a, b, label in spans]


def annotation(text, spans, **more):
    results = [{"value": one, "from_name": "label", "type": "labels"} for one in values(text, spans)]
    others = [
        {"value": {"choices": ["good"]}, "from_name": "mood", "type": "choices"},
        {"from_id": "a", "to_id": "b", "type": "relation"},
    ]
    return {"id": 1, "result": others + results, "was_cancelled": False, **more}


def table(header, rows, **options):
    csv.writer(file := io.StringIO(), **options).writerows([header, *rows])
    return file.getvalue()


FILES = {
    "doccano.jsonl": lines({"id": 1, "text": t, "label": s, "Comments": []} for t, s in TEXTS),
    "doccano-1.3.jsonl": lines({"id": 1, "data": t, "label": s} for t, s in TEXTS),
    "doccano-relations.jsonl": lines(
        {"text": t, "entities": objects(s, "start_offset", "end_offset", id=4), "relations": []}
        for t, s in TEXTS
    ),
    "doccano-users.jsonl": lines(
        {"text": t, "annotations": objects(s, "start_offset", "end_offset", user=1), "meta": {}}
        for t, s in TEXTS
    ),
    "with-a-class.jsonl": lines({"text": t, "label": "weather", "entities": s} for t, s in TEXTS),
    "spacy.json": json.dumps([[t, {"entities": s}] for t, s in TEXTS], indent=1),
    "spacy.jsonl": lines([t, {"entities": s}] for t, s in TEXTS),
    "spacy-docs.jsonl": lines(
        {"text": t, "ents": objects(s), "tokens": [{"start": 0, "end": 1, "tag": "X"}]} for t, s in TEXTS
    ),
    "spacy-groups.jsonl": lines({"text": t, "spans": {"sc": objects(s)}} for t, s in TEXTS),
    "prodigy.jsonl": lines(
        {"text": t, "tokens": [{"text": t, "start": 0, "end": len(t)}], "answer": "accept"}
        | ({"spans": objects(s, token_start=0, token_end=0)} if s else {})
        for t, s in TEXTS
    ),
    "label-studio.json": json.dumps(
        [
            {
                "id": 1,
                "annotations": [
                    annotation(t, [(0, 1, "OLD")]),
                    annotation(t, s),
                    annotation(t, [], was_cancelled=True),
                ],
                "predictions": [annotation(t, [(0, 1, "GUESS")])],
                "file_upload": "my texts.txt",
                "data": {"review": t},
            }
            for t, s in TEXTS
        ]
    ),
    "label-studio-min.json": json.dumps(
        [
            {"review": t, "id": 1, "created_at": "2024-01-02T10:00:00Z"}
            | ({"ner": values(t, s)} if s else {})
            for t, s in TEXTS
        ]
    ),
    "label-studio.csv": table(
        ["id", "label", "text"], [(1, json.dumps(values(t, s)) if s else "", t) for t, s in TEXTS]
    ),
    "pandas.csv": table(["text", "entities"], TEXTS),
}


@pytest.mark.parametrize("name", FILES)
def test_each_tools_export_gives_the_same_spans(name):
    assert list(read_tagged(write(name, FILES[name]))) == TEXTS


def test_parquet_and_chosen_columns():
    rows = [
        {"title": "a b", "body": t, "draft": objects([(0, 1, "X")]), "final": objects(s)} for t, s in TEXTS
    ]
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
    assert list(read_tagged("a.parquet", "body", "final")) == TEXTS


def test_a_table_that_has_tags_too_is_read_by_its_tags():
    row = {"text": "in Oslo", "tokens": ["in", "Oslo"], "ner_tags": ["O", "B-a"], "spans": [[3, 7, "a"]]}
    path = write("a.jsonl", lines([row]))
    assert list(read_tagged(path)) == [(row["tokens"], row["ner_tags"])]
    assert list(read_tagged(path, target="spans")) == [("in Oslo", [(3, 7, "a")])]


def test_rows_that_nobody_accepted_are_left_out():
    answers = ["accept", "reject", "ignore"]
    spans = [*objects([(0, 1, "a")]), *objects([(2, 3, "b")], answer="reject")]
    path = write("a.jsonl", lines({"text": "a b", "spans": spans, "answer": answer} for answer in answers))
    with pytest.warns(UserWarning, match="rejected or ignored: 2, the first at line 2"):
        assert list(read_tagged(path)) == [("a b", [(0, 1, "a")])]
    tasks = [[], [annotation("a b", [(0, 1, "a")])], [annotation("a b", [], was_cancelled=True)]]
    path = write("a.json", json.dumps([{"data": {"text": "a b"}, "annotations": one} for one in tasks]))
    with pytest.warns(UserWarning, match="no annotation: 2, the first at row 1"):
        assert list(read_tagged(path)) == [("a b", [(0, 1, "a")])]


@pytest.mark.parametrize(
    "size",
    [
        len,
        lambda text: len(text.encode("utf-16-le")) // 2,
        lambda text: len(text.replace("\r\n", "\n")),
        lambda text: len(text.replace("\r\n", "\n").encode("utf-16-le")) // 2,
        lambda text: len(text.encode()),
    ],
)
@pytest.mark.parametrize(
    "parts",
    [
        [("🙂 Rain in ", "Oslo", " now"), ("Hi,\r\n🇳🇴 to ", "Tromsø", "\r\nBye"), ("🙂 ", "a", " b c d")],
        [
            ("我住在", "北京", "市"),
            ("🙂\r\n我住在", "北京", "市的东边"),
            ("🙂\r\n送往", "上海", "的一条街上"),
        ],
    ],
)
def test_offsets_are_read_as_the_tool_counted_them(size, parts):
    rows = ({"text": "".join(one), "label": [[size(one[0]), size(one[0] + one[1]), "x"]]} for one in parts)
    found = [text[a:b] for text, [(a, b, _)] in read_tagged(write("a.jsonl", lines(rows)))]
    assert found == [name for _, name, _ in parts]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (
            {"text": "Oslo", "spans": [[0, 5, "a"]]},
            "line 2: the span a from 0 to 5 does not lie within .* 4 char",
        ),
        ({"text": "Oslo", "spans": [[3, 1, "a"]]}, "line 2: the span a from 3 to 1"),
        (
            {"text": "to Oslo", "spans": values("Oslo", [(0, 4, "a")])},
            "line 2: .* is 'to O', and the file says",
        ),
        ({"text": "Oslo", "spans": [{"start": 0, "end": 4}]}, "line 2: wanted a span with its start"),
        ({"text": "Oslo", "spans": "Oslo"}, "line 2: wanted a list of spans"),
        ({"spans": [[0, 4, "a"]]}, "line 2: wanted text under 'text'"),
    ],
)
def test_a_faulty_row_is_named(row, message):
    with pytest.raises(InputError, match=message):
        list(read_tagged(write("a.jsonl", lines([{"text": "a", "spans": [[0, 1, "a"]]}, row]))))


def learnt(*rows):
    """The text and the label of each span of `rows`, as a run would be scored on them."""
    usual = [{"text": f"{n} is in Oslo, or (Cafe Town).", "label": [[8, 12, "a"]]} for n in range(9)]
    data = opened("tag", [write("train.jsonl", lines(usual)), write("test.jsonl", lines(rows))])
    examples = sorted(
        (e for batch in data.evaluation_batches("test") for e in batch.examples), key=lambda e: e.place
    )
    return [
        (" ".join(e.line.split()[s.start : s.end]), s.label) for e in examples for s in spans_in(e.target)
    ]


def test_a_space_at_a_spans_edge_and_a_repeated_span_do_no_harm():
    spans = [[2, 8, "a"], [3, 7, "a"], [11, 21, "a"]]
    assert learnt({"text": "in Oslo or\nCafe\u0301 Town", "label": spans}) == [
        ("Oslo", "a"),
        ("Café Town", "a"),
    ]


def test_spans_that_cut_a_token_or_overlap_are_reported_with_their_lines():
    rows = [
        {"text": "in Cafe Town", "label": spans} for spans in ([], [[4, 7, "a"]], [[3, 7, "a"], [3, 12, "a"]])
    ]
    with pytest.warns(UserWarning, match="spans that") as said:
        assert learnt(*rows) == [("Cafe", "a"), ("Cafe Town", "a")]
    assert "test.jsonl, line 2: a 'afe' becomes 'Cafe'" in str(said[0].message)
    assert "test.jsonl, line 3: a 'Cafe' overlaps a 'Cafe Town'" in str(said[1].message)


def test_ends_that_are_all_one_short_stop_the_training():
    path = write("a.jsonl", lines({"text": f"{n:02} in Oslo", "label": [[6, 9, "a"]]} for n in range(20)))
    with pytest.raises(InputError, match=r"20 of 20 spans cut a token, such as \S*a\.jsonl, line 1"):
        opened("tag", path)


@pytest.mark.parametrize("line", ["{1}\t{2}", "{1} {2}", "{0}\t{1}\t{2}"])
@pytest.mark.parametrize("space", [" ", "\u3000"])
def test_a_space_is_a_token_in_conll(line, space):
    tokens, tags = ["路", space, "1"], ["B-a", "I-a", "O"]
    Path("a.conll").write_text("\n".join(map(line.format, [1, 2, 3], tokens, tags)), "utf-8")
    assert list(read_tagged("a.conll")) == [(tokens, tags)]
