"""From a chat to a decoder's ids, by the checkpoint's own template, and from an answer's ids to text."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple, Self

from seqyard.errors import InputError
from seqyard.startup import require_extra
from seqyard.text.chat_template import PLAIN_TEMPLATE, rendered
from seqyard.text.pretrained import TOKENIZER_CONFIG, TOKENIZER_FILE, PretrainedTokenizer

# A `role` and its `content`. An assistant's message with the `weight` 0 is not scored.
Message = dict[str, Any]

_ESCAPE = "\ufdd0"  # No text has this character. Before a marker, it says that a message only spells it.
_ANSWER = "Answered"
_SAMPLE = [{"role": "user", "content": "Asked"}, {"role": "assistant", "content": _ANSWER}]


class Turn(NamedTuple):
    prompt: list[int]  # All that the model has read when it begins to answer
    answer: list[int]  # With its end token


class ChatTokenizer(PretrainedTokenizer):
    """Its markers are the special tokens, and any other added token that the template puts between turns.

    Only the template can write one. In a message, its spelling is ordinary text.

    Attributes:
        template: Jinja source.
        special_tokens: what the template reads as `bos_token`, `eos_token` and so on.
        ends: the ids that end an answer. The first is the template's own.
        context: the most tokens that the model reads.
        opening: what the template puts before each new answer, such as an empty block of thoughts.
        today: the date that the template is told. It is kept, so that a run's prompts never change.
    """

    def __init__(
        self,
        path: Path,
        template: str,
        special_tokens: Mapping[str, str],
        ends: Sequence[int],
        context: int,
        today: str,
    ) -> None:
        require_extra("pretrained", "a chat model", "jinja2")
        super().__init__(path)
        self.template, self.context, self.today = template, context, date.fromisoformat(today)
        self._marking = self._own.from_buffer(self._file)  # It finds the markers, where `_own` spells them.
        self._marking.no_padding()
        self._marking.no_truncation()
        added = self._marking.get_added_tokens_decoder()
        ending = {"eos_token": added[ends[0]].content} if ends and ends[0] in added else {}
        self.special_tokens = {**ending, **special_tokens}

        between = self._rendered([*_SAMPLE, _SAMPLE[0]], asks=False)
        self._markers = {
            one.content: id_ for id_, one in added.items() if one.special or one.content in between
        }
        self._own.add_special_tokens(list(self._markers))
        any_marker = "|".join(map(re.escape, sorted(self._markers, key=len, reverse=True)))
        self._before_marker = re.compile(f"(?={any_marker})")
        self._marker = re.compile(f"(?<!{_ESCAPE})({any_marker})")

        before, found, after = self._rendered(_SAMPLE, asks=False).rpartition(_ANSWER)
        if not found:
            raise InputError("the model's chat template leaves out the assistant's messages.")
        prompt = self._rendered(_SAMPLE[:1], asks=True)
        self.opening = before.removeprefix(prompt) if before.startswith(prompt) else ""
        named = [*self._marker.findall(after)[:1], self.special_tokens.get("eos_token")]
        self.ends = list(dict.fromkeys([*(self._markers[n] for n in named if n in self._markers), *ends]))
        if not self.ends:
            raise InputError(
                "the model has no token that ends an answer. Give its config.json an eos_token_id."
            )
        self.end = self.ends[0]

    @classmethod
    def of_checkpoint(cls, path: Path) -> Self:
        """From its `tokenizer.json`, and the files beside that."""
        config, generation, own, names = (
            _json(path.with_name(name))
            for name in ("config.json", "generation_config.json", TOKENIZER_CONFIG, "special_tokens_map.json")
        )
        file, template = path.with_name("chat_template.jinja"), own.get("chat_template")
        if file.exists():
            template = file.read_text("utf-8", "replace")
        elif isinstance(template, list):
            template = {one["name"]: one["template"] for one in template}.get("default")
        tokens = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in (names | own).items()
            if name.endswith("_token") and isinstance(token, str | dict)
        }
        ends = generation.get("eos_token_id", config.get("eos_token_id"))
        return cls(
            path,
            template or PLAIN_TEMPLATE,
            tokens,
            [ends] if isinstance(ends, int) else ends or [],
            config.get("n_positions") or config["max_position_embeddings"],
            date.today().isoformat(),
        )

    def prompt(self, messages: Sequence[Message]) -> list[int]:
        """What the model reads before it writes the next message."""
        return self._ids(self._rendered(self._escaped(messages), asks=True))

    def turns(self, messages: Sequence[Message]) -> Iterator[Turn]:
        """One for each answer that is scored.

        A template may write an answer in another way once more follows it, so each is rendered as the last.
        """
        escaped = self._escaped(messages)
        for at, message in enumerate(messages):
            if message["role"] != "assistant" or message.get("weight") == 0:
                continue
            before, whole = (
                self._rendered(escaped[:at], asks=True),
                self._rendered(escaped[: at + 1], asks=False),
            )
            prompt, ids = self._ids(before), self._ids(whole)
            if ids[: len(prompt)] == prompt:
                answer = ids[len(prompt) :]
            else:  # A token spans the prompt's end, or the template begins a new answer in its own way.
                answer = self._ids(
                    whole[len(before) :] if whole.startswith(before) else escaped[at]["content"]
                )
            last = next((place for place, id_ in enumerate(answer) if id_ in self.ends), None)
            yield Turn(prompt, [*answer, self.end] if last is None else answer[: last + 1])

    def text_of(self, ids: Iterable[int]) -> str:
        """All that the ids spell, but for markers. Part of a character comes out as U+FFFD."""
        return str(self._own.decode(list(ids)))

    def pieces(self, ids: Sequence[int]) -> list[str]:
        """The tokens, for people to read. Those that share a character are joined."""
        pieces, begun = [], list[int]()
        for at, id_ in enumerate(ids, 1):
            text = self.text_of(begun := [*begun, id_])
            if at == len(ids) or not text.endswith("\ufffd"):
                pieces.append(text or self.tokens[id_])
                begun = []
        return pieces

    def _rendered(self, messages: Sequence[Message], asks: bool) -> str:
        return rendered(self.template, messages, asks, self.special_tokens, self.today)

    def _escaped(self, messages: Sequence[Message]) -> list[Message]:
        return [
            {
                "role": one["role"],
                "content": self._before_marker.sub(_ESCAPE, one["content"].replace(_ESCAPE, "")),
            }
            for one in messages
        ]

    def _ids(self, text: str) -> list[int]:
        if _ESCAPE not in text:
            return list(self._marking.encode(text, add_special_tokens=False).ids)
        ids = []
        for at, part in enumerate(self._marker.split(text)):  # Every second part is a marker.
            plain = part.replace(_ESCAPE, "")
            ids += [self._markers[part]] if at % 2 else self._own.encode(plain, add_special_tokens=False).ids
        return ids

    def save(self, folder: Path) -> dict[str, Any]:
        super().save(folder)
        own = {name: getattr(self, name) for name in ("template", "special_tokens", "ends", "context")}
        return {**own, "today": self.today.isoformat()}

    @classmethod
    def load(cls, folder: Path, entry: Mapping[str, Any]) -> Self:
        return cls(
            folder / TOKENIZER_FILE, **{name: value for name, value in entry.items() if name != "type"}
        )

    def __str__(self) -> str:
        whose = "a plain one, as the model has none" if self.template == PLAIN_TEMPLATE else "the model's own"
        return f"{whose}. An answer ends in {self.tokens[self.end]}"


def _json(path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())} if path.exists() else {}
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}.") from None
