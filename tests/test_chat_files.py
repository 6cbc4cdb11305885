"""Chats as people save them."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqyard import read_pairs
from seqyard.data.chat_files import marked_line, messages_in
from seqyard.data.chats import ChatLine
from seqyard.data.rows import rows_as_files
from seqyard.errors import InputError
from support import write

SYSTEM, USER = {"role": "system", "content": "Be brief."}, {"role": "user", "content": 'a, "é"\nb'}
ANSWER = {"role": "assistant", "content": " 12 "}
CHAT = [SYSTEM, USER, ANSWER, USER, ANSWER]
PAIR = (CHAT[:-1], " 12 ")
SHARE_GPT = {"system": "system", "user": "human", "assistant": "gpt"}


def saved(*rows, name="chats.jsonl"):
    return write(name, "".join(json.dumps(row) + "\n" for row in rows))


def with_content(change, key="content", **more):
    return [{"role": one["role"], key: change(one["content"]), **more} for one in CHAT]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": CHAT},
        CHAT,
        {"id": 1, "prompt": "a", "messages": CHAT, "tools": [], "rejected": CHAT[:3]},
        {"data": {"dialog": CHAT}},
        {"conversations": [{"from": SHARE_GPT[m["role"]], "value": m["content"]} for m in CHAT]},
        {"system": "Be brief.", "conversations": CHAT[1:]},
        {"messages": with_content(lambda text: [{"type": "text", "text": t} for t in text.split("\n")])},
        {"contents": with_content(lambda text: [{"text": text}], "parts")},
        {"messages": with_content(str, tool_calls=None, name="n", weight=1)},
        {"messages": [{**SYSTEM, "role": "developer"}, *CHAT[1:]]},
        {"messages": json.dumps(CHAT)},
    ],
)
def test_each_form_gives_the_same_chat(row):
    assert list(read_pairs(saved(row, row))) == [PAIR, PAIR]
    assert isinstance(line := marked_line(json.dumps(row)), ChatLine)
    assert messages_in(line) == CHAT


def test_each_format_gives_the_same_chat():
    write("a.json", json.dumps([{"messages": CHAT}], indent=2))
    pq.write_table(pa.Table.from_pylist([{"messages": CHAT}]), "b.parquet")
    for name, rows in [("c.csv", [["messages"], [json.dumps(CHAT)]]), ("d.csv", [["", "chat"], [0, CHAT]])]:
        with open(name, "w", encoding="utf-8", newline="") as file:  # noqa: PTH123
            csv.writer(file).writerows(rows)
    assert list(read_pairs(["a.json", "b.parquet", "c.csv", "d.csv"])) == [PAIR] * 4
    with rows_as_files([CHAT, CHAT[:3]], "train") as ((entry,), _):
        assert list(read_pairs(entry.removeprefix("train="))) == [PAIR, (CHAT[:2], " 12 ")]


@pytest.mark.parametrize("completion", [[ANSWER], " 12 "])
@pytest.mark.parametrize("column", ["prompt", "messages"])
def test_only_a_completion_is_learnt_after_a_prompt_of_messages(column, completion):
    found = read_pairs(saved({column: CHAT[:-1], "completion": completion}))
    assert list(found) == [([SYSTEM, USER, {**ANSWER, "weight": 0}, USER], " 12 ")]


def test_columns_of_text_are_still_pairs():
    row = {"question": "a", "answer": "b", "messages": CHAT}
    assert list(read_pairs(saved(row))) == [("a", "b")]
    assert list(read_pairs("chats.jsonl", "messages")) == [PAIR]
    assert list(read_pairs(write("a.csv", "conversation,summary\n[a] b,c\n"), header=True)) == [
        ("[a] b", "c")
    ]
    assert [type(marked_line(line)) for line in ('{"a": 1}', "[1, 2]", "[", "[]", "{}")] == [str] * 5


def test_what_no_answer_follows_is_left_out_and_counted():
    rows = [
        [*CHAT, USER],
        [USER],
        None,
        [ANSWER, USER, ANSWER],
        [USER, {**ANSWER, "reasoning_content": "hm"}],
    ]
    with pytest.warns(UserWarning) as heard:
        found = list(read_pairs(saved(*({"messages": row} for row in rows))))
    assert found == [PAIR, ([{**ANSWER, "weight": 0}, USER], " 12 "), ([USER], " 12 ")]
    assert [pair.line for pair in found] == [1, 4, 5]
    assert [str(one.message).partition(": ")[2] for one in heard] == [
        "chats whose last messages are left out, as no answer follows them: 1, the first at line 1",
        "chats left out for having no answer to learn: 2, the first at line 2",
        "chats whose reasoning_content is not read: 1, the first at line 5",
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (
            {"messages": [USER, {"role": "assistant", "tool_calls": [{"id": "1"}]}]},
            "message 2: tool calls are",
        ),
        ({"messages": [USER, {"from": "observation", "value": "3"}]}, "message 2: tool calls are not"),
        ({"messages": CHAT, "tools": [{"name": "add"}]}, "it lists tools, and tool calls are not"),
        ({"messages": [{**USER, "content": [{"type": "image_url"}]}]}, "only text .* a part of 'image_url'"),
        ({"messages": [USER, {**ANSWER, "role": "narrator"}]}, "message 2: the role .* found 'narrator'"),
        ({"messages": [USER, {**ANSWER, "content": None}]}, "message 2: the content .* found nothing"),
        ({"messages": [USER, {**ANSWER, "weight": 0.5}]}, "the weight should be 0 or 1"),
        ({"messages": [{**USER, "content": "\ud83d"}]}, "half of a character"),
        ({"messages": [USER, "hello"]}, "message 2: wanted an object with a role"),
        ({"messages": "hello"}, "wanted a list of messages; found 'hello'"),
    ],
)
def test_a_faulty_chat_is_named_by_its_line(row, message):
    with pytest.raises(InputError, match=rf"chats\.jsonl, line 2: .*{message}"):
        list(read_pairs(saved({"messages": CHAT}, row)))


def test_two_columns_of_chats_are_a_question():
    with pytest.raises(InputError, match="several columns hold messages: 'chosen', 'rejected'"):
        read_pairs(saved({"chosen": CHAT, "rejected": CHAT}))
