"""Reading chats from tables: a row has a list of messages, or a prompt and a completion that are lists."""

import ast
import json
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from seqyard.data.chats import NO_TOOLS, ChatLine, ends_in_answer, is_chat, messages_of
from seqyard.data.files import read_lines
from seqyard.data.names import JSON_SUFFIXES, PARQUET_SUFFIXES, suffix_of
from seqyard.data.reading import listed, note, note_loss
from seqyard.data.tables.cells import ABSENT, Layout, is_blank
from seqyard.data.tables.columns import Choice, label_of, parts
from seqyard.data.tables.in_memory import Rows
from seqyard.data.tables.records import Placed
from seqyard.data.tables.table import SOURCE_WORDS, TARGET_WORDS, Expected, Table, folded, open_table
from seqyard.errors import InputError
from seqyard.spelling import set_option
from seqyard.text.chat import Message

MESSAGES = "messages"  # The usual column, and the role that a model of chats reads
_CHAT_WORDS = (MESSAGES, "conversations", "conversation", "chat")
_LOSSES = {
    "unanswered": "chats left out for having no answer to learn",
    "trailing": "chats whose last messages are left out, as no answer follows them",
    "reasoning": "chats whose reasoning_content is not read",
}


class ChatColumns:
    """Where a table's messages are.

    Attributes:
        chat: the place of the column that has them. None stands for rows that are lists of messages.
        answer: that of a completion, which follows them and is then all that is learnt.
    """

    def __init__(self, table: Table, chat: int | None, answer: int | None = None) -> None:
        self._table, self.chat, self.answer = table, chat, answer

    @classmethod
    def find(cls, table: Table, source: Choice = None, target: Choice = None) -> "ChatColumns | None":
        """None if the table's examples are not chats."""
        if not table.names:
            return cls(table, None) if table.head and is_chat(table.head[0][1]) else None
        names = list(map(folded, table.names))
        samples = {at: list(filter(is_chat, map(_opened, table.sample(at)[:3]))) for at in range(len(names))}
        chats = [at for at in samples if samples[at]]
        prompt, answer = _place(names, source, SOURCE_WORDS), _place(names, target, TARGET_WORDS)
        if prompt not in chats and (source is not None or None not in (prompt, answer)):
            return cls(table, prompt, answer) if prompt is not None and answer in chats else None
        if not chats:
            return None
        chat = next((at for at in (prompt, _place(names, None, _CHAT_WORDS)) if at in chats), None)
        if chat is None and len(chats) > 1:
            raise InputError(
                f"{table.where()}: several columns hold messages: {listed(repr(names[at]) for at in chats)}. "
                f"Choose one, as in {set_option({'params.source': names[chats[0]]})}."
            )
        chat = chats[0] if chat is None else chat
        # Beside chats that have their answers, a column such as `answer` is only a remark on them.
        is_whole = answer == chat or (target is None and ends_in_answer(samples[chat][0]))
        return cls(table, chat, None if is_whole else answer)

    def messages(self, number: int, cells: list[Any]) -> list[Message]:
        try:
            return self.parsed(cells)
        except ValueError as error:
            raise InputError(f"{self._table.where(number)}: {error}.") from None

    def line(self, number: int, cells: list[Any]) -> str:
        """A row as a line to answer."""
        return ChatLine.of(messages) if (messages := self.messages(number, cells)) else ""

    def parsed(self, cells: list[Any]) -> list[Message]:
        """A row's messages, or none if it is blank. Raises ValueError for a fault."""
        if self.chat is None:
            return messages_of(cells)
        named = {folded(name): _opened(cell) for name, cell in zip(self._table.names, cells, strict=False)}
        if named.get("tools") or named.get("functions"):
            raise ValueError(f"it lists tools, and {NO_TOOLS}")
        if not (messages := self._cell(cells, self.chat, "user")):
            return []
        if named.get("system") and messages[0]["role"] != "system":
            messages = [*messages_of([{"role": "system", "content": named["system"]}]), *messages]
        if self.answer is None:
            return messages
        prompt = [one | {"weight": 0} if one["role"] == "assistant" else one for one in messages]
        return prompt + self._cell(cells, self.answer, "assistant")

    def _cell(self, cells: list[Any], place: int, role: str) -> list[Message]:
        """Beside a list of messages, a prompt or a completion may be the plain text of one."""
        if not (value := _opened(cells[place]) if place < len(cells) else None):
            return []
        is_text = isinstance(value, str) and self.answer is not None
        return messages_of([{"role": role, "content": value}] if is_text else value)

    def has_reasoning(self, cells: list[Any]) -> bool:
        lists = [cells] if self.chat is None else filter(is_chat, cells)
        return any(isinstance(one, dict) and one.get("reasoning_content") for chat in lists for one in chat)


def open_chats(
    file: Path, layout: Layout, source: Choice, target: Choice
) -> tuple[Table, ChatColumns] | None:
    """None if the file has no chats."""
    if suffix_of(file) in (".csv", ".tsv"):
        header = next(read_lines(file, layout.encoding, longest=layout.longest), "").lower()
        if not any(word in header for word in _CHAT_WORDS):
            return None
        layout = replace(layout, header=layout.header is not False)
    elif suffix_of(file) not in (*JSON_SUFFIXES, *PARQUET_SUFFIXES):
        return None
    table = open_table(file, layout, Expected())
    columns = table and ChatColumns.find(table, source, target)
    return (table, columns) if table and columns else None


def chat_pairs(table: Table, columns: ChatColumns) -> Iterator[Placed]:
    """For each chat, the messages before its last answer, and that answer."""
    if columns.chat is not None:
        places = [at for at in (columns.chat, columns.answer) if at is not None]
        note(f"Chats of {table.path}: {' + '.join(repr(label_of(table.names, at)) for at in places)}")
    counts, firsts = Counter[str](), dict[str, int]()
    for number, cells in table.rows:
        messages = columns.messages(number, cells)
        asked = next((at for at, one in enumerate(messages) if one["role"] == "user"), len(messages))
        # A greeting before the user's first message answers nothing.
        messages[:asked] = [m | {"weight": 0} if m["role"] == "assistant" else m for m in messages[:asked]]
        answers = [
            at for at, one in enumerate(messages) if one["role"] == "assistant" and "weight" not in one
        ]
        found = {
            "unanswered": not answers,
            "trailing": answers and answers[-1] < len(messages) - 1,
            "reasoning": columns.has_reasoning(cells),
        }
        for loss in filter(found.get, found):
            counts[loss] += 1
            firsts.setdefault(loss, number)
        if answers:
            yield Placed.at(table.path, number, messages[: answers[-1]], messages[answers[-1]]["content"])
    for loss, count in counts.items():
        note_loss(f"{table.path}: {_LOSSES[loss]}: {count:,}, the first at {table.grid.unit} {firsts[loss]}")


def chats_to_answer(table: Table, column: Choice) -> ChatColumns | None:
    if {"role", "content"} <= set(map(folded, table.names)) and column is None:
        raise InputError(f"{table.path} is one chat, and wanted a list of chats. Put it into a list.")
    return ChatColumns.find(table, column)


def marked_line(line: str) -> str:
    """A line of a chat file as a `ChatLine`, and any other as it is."""
    return ChatLine(line) if _as_row(line) else line


def messages_in(line: str) -> list[Message]:
    """Those of a `ChatLine`. Raises ValueError for a fault."""
    if not (found := _as_row(line)):
        raise ValueError("wanted JSON with a list of messages")
    return found[0].parsed(found[1])


def _place(names: list[str], choice: Choice, usual: Sequence[str]) -> int | None:
    """That of the column that is chosen, by name or number, or else of the first that has a usual name."""
    numbered = dict[Any, str](enumerate(names, 1))
    wanted = [numbered.get(column) or folded(column) for column in parts(choice)] or usual
    return next((names.index(name) for name in wanted if name in names), None)


def _as_row(line: str) -> tuple[ChatColumns, list[Any]] | None:
    if line.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            table = open_table(Rows([json.loads(line)]), Layout(), Expected())
            if table and (columns := ChatColumns.find(table)):
                return columns, table.head[0][1]
    return None


def _opened(cell: Any) -> Any:
    """A cell of text may spell a list, as JSON or as pandas writes one. A blank one is None."""
    if cell is ABSENT or is_blank(cell):
        return None
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                with warnings.catch_warnings(action="ignore"):
                    found = parse(cell.strip())
                return found if is_chat(found) or found == [] else cell
    return cell
