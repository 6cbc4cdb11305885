"""A chat's messages, from the forms in which people save them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from seqyard.data.files import NO_CHARACTER
from seqyard.text.chat import Message

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "ai"), "assistant"),
}
_ROLE_KEYS, _CONTENT_KEYS = ("role", "from"), ("content", "value", "text", "parts")
_TOOL_ROLES = ("tool", "function", "function_call", "observation", "ipython")
_TOOL_PARTS = ("tool_use", "tool_result", "functionCall", "functionResponse")
NO_TOOLS = "tool calls are not supported, since each model writes them in a way of its own"


class ChatLine(str):
    """A line of JSON that holds messages. Any other text is one user's message, whatever it spells."""

    @classmethod
    def of(cls, messages: Sequence[Message]) -> "ChatLine":
        return cls(json.dumps({"messages": messages}, ensure_ascii=False))


def is_chat(value: Any) -> bool:
    """Whether it is meant as a list of messages."""
    first = value[0] if isinstance(value, list | tuple) and value else None
    return isinstance(first, Mapping) and any(key in first for key in _ROLE_KEYS)


def ends_in_answer(chat: Sequence[Any]) -> bool:
    role = _first(chat[-1], _ROLE_KEYS) if isinstance(chat[-1], Mapping) else None
    return _ROLES.get(str(role).lower()) == "assistant"


def messages_of(value: Any) -> list[Message]:
    """Each with the role `system`, `user` or `assistant`, and one text. Raises ValueError for a fault."""
    if not isinstance(value, list | tuple) or not value:
        raise ValueError(f"wanted a list of messages; found {_shown(value)}")
    messages = []
    for number, given in enumerate(value, 1):
        try:
            messages.append(_message(given))
        except ValueError as error:
            raise ValueError(f"message {number}: {error}") from None
    return messages


def _message(given: Any) -> Message:
    name = _first(given, _ROLE_KEYS) if isinstance(given, Mapping) else None
    if not isinstance(name, str):
        raise ValueError(f"wanted an object with a role and a content; found {_shown(given)}")
    if name.lower() in _TOOL_ROLES or given.get("tool_calls") or given.get("function_call"):
        raise ValueError(NO_TOOLS)
    if (role := _ROLES.get(name.strip().lower())) is None:
        raise ValueError(f"the role should be system, user or assistant; found {_shown(name)}")
    content = _first(given, _CONTENT_KEYS)
    text = "\n".join(map(_text, content)) if isinstance(content, list | tuple) else _text(content)
    if half := NO_CHARACTER.search(text):
        raise ValueError(f"{half[0]!a} is half of a character")
    if (weight := given.get("weight")) is not None and str(weight) not in ("0", "1", "0.0", "1.0"):
        raise ValueError(f"the weight should be 0 or 1; found {_shown(weight)}")
    is_left_out = role == "assistant" and weight is not None and float(weight) == 0
    return {"role": role, "content": text, **({"weight": 0} if is_left_out else {})}


def _text(part: Any) -> str:
    if isinstance(part, Mapping):
        if part.get("type") in _TOOL_PARTS or _first(part, _TOOL_PARTS):
            raise ValueError(NO_TOOLS)
        if part.get("text") is None:
            raise ValueError(f"only text can be read; found a part of {_shown(part.get('type') or part)}")
        part = part["text"]
    if not isinstance(part, str):
        raise ValueError(f"the content should be text; found {_shown(part)}")
    return str(part)


def _first(given: Mapping[str, Any], keys: Sequence[str]) -> Any:
    return next((given[key] for key in keys if given.get(key) is not None), None)


def _shown(value: Any) -> str:
    return "nothing" if value is None else ascii(value)[:60]
