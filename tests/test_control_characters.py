"""No control character in a user's data reaches a terminal, and piped answers stay exact."""

import ast
import json
import os
import pty
import sys
import unicodedata
from pathlib import Path

import pytest

from forked import Forked
from seqyard.console import escaped
from support import CURVES, ROOT, cli

LABELS = ["red\x1b[31m\x1b]0;title\x07", "back\x08\x08\x9b2J\x7f"]


def controls(text):
    return {char for char in text if unicodedata.category(char) == "Cc"} - {"\n", "\t"}


def test_only_control_characters_are_escaped_and_json_keeps_its_value():
    every = "".join(map(chr, range(sys.maxunicode + 1)))
    assert not controls(escaped(every))
    assert escaped("a\r\x1b[2K\u202eb") == r"a\r\x1b[2K\u202eb"
    assert escaped(plain := "é\t👩‍👧 می‌خواهم \\x\n") == plain
    assert json.loads(escaped(json.dumps(every[:0x3000], ensure_ascii=False))) == every[:0x3000]


def test_nothing_prints_but_through_the_console():
    printing = {
        path.name
        for path in (ROOT / "app").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Name) and node.id == "print"
    }
    assert printing == {"console.py"}


@pytest.mark.eager
def test_labels_tokens_columns_and_file_names():
    rows = [{"text\x1b[1m": f"word\x1b[{n % 7}m {n}", "label": LABELS[n % 2]} for n in range(40)]
    (data := Path("da\x1b[5mta.jsonl")).write_text("\n".join(map(json.dumps, rows)))
    task = ["--task=classify", "--data", data]
    small = [f"--set={key}={value}" for key, value in {**CURVES, "model.units": 8}.items()]
    for done in (
        cli("preview", *task),
        cli("train", *task, *small, "--steps=1", "--run=run"),
        cli("runs", "."),
        cli("predict", "run", "--input", "no\x1b[5m.txt", status=2),
    ):
        assert not controls(done.stdout + done.stderr)
    assert r"no\x1b[5m.txt" in done.stderr

    piped = cli("predict", "run", stdin="word 1").stdout.removesuffix("\n")
    assert piped in LABELS
    screen, terminal = pty.openpty()
    Forked("predict", "run", stdin="word 1", devices={"stdout": os.ttyname(terminal)}).ended(0)
    assert os.read(screen, 999).decode() == f"{escaped(piped)}\r\n"
    for end in (screen, terminal):
        os.close(end)
