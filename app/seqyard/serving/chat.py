"""The bodies of OpenAI's chat completions, and how a run answers one."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal
from uuid import uuid4

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from seqyard.data.chats import messages_of
from seqyard.serving.requests import MOST_TOKENS

_COST = 10_000  # In the batcher's terms. It makes a chat a large request, as writing takes long.
# Parameters that are not supported, each with the value that asks for nothing
_IDLE: dict[str, Any] = {
    "n": 1,
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "logit_bias": {},
    "logprobs": False,
    "response_format": {"type": "text"},
    "modalities": ["text"],
    "store": False,
    "tools": [],
    "tool_choice": "none",
}
Tokens = Annotated[int, Field(ge=1, le=MOST_TOKENS)]
Stop = Annotated[str, Field(min_length=1, max_length=200)]


def _read_messages(given: list[dict[str, Any]]) -> list[dict[str, Any]]:
    messages = messages_of(given)
    for number, one in enumerate(given, 1):
        if odd := [key for key, value in one.items() if key not in ("role", "content") and value]:
            raise ValueError(f"message {number}: {odd[0][:40]!a} is not supported")
    return messages


class StreamOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    include_usage: bool = False


class ChatRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    messages: Annotated[list[dict[str, Any]], AfterValidator(_read_messages)] = Field(
        examples=[[{"role": "user", "content": "Hello"}]]
    )
    model: str = Field("", description="Any name, as the server has one model.")
    max_completion_tokens: Tokens | None = Field(None, description="By default, the limit of `predict`.")
    max_tokens: Tokens | None = Field(None, description="The older name for that.")
    temperature: float = Field(0.0, ge=0, le=2, description="0 is greedy. With a `top_p`, the default is 1.")
    top_p: float = Field(1.0, ge=0, le=1)
    seed: int | None = None
    stop: list[Stop] = Field([], max_length=16, description="Texts that end the answer, and are left out.")
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    user: str = Field("", description="The caller's name for its user. It has no bearing on an answer.")

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        asked = {key: value for key, value in body.items() if value not in (None, _IDLE.get(key))}
        if len({str(asked[key]) for key in ("max_tokens", "max_completion_tokens") if key in asked}) > 1:
            raise ValueError("max_tokens and max_completion_tokens differ. Give one of them")
        if isinstance(asked.get("stop"), str):
            asked["stop"] = [asked["stop"]]
        return {"temperature": 1.0, **asked} if asked.get("top_p", 1) != 1 else asked


@dataclass
class Completion:
    """The batcher's work for one request. It gives `on_piece` the answer as that is written."""

    request: ChatRequest
    on_piece: Callable[[str], Any]
    inputs: list[str] = field(default_factory=lambda: [""])

    def costs(self, run: Any) -> list[int]:
        return [_COST]

    def group(self, run: Any) -> object:
        return None

    def is_table(self, run: Any) -> bool:
        """A chat is answered as a whole."""
        return True

    def outputs(self, run: Any, lines: list[str]) -> list[Any]:
        asked = self.request
        reply = run.reply(
            asked.messages,
            tokens=asked.max_completion_tokens or asked.max_tokens,
            temperature=asked.temperature if asked.top_p else 0.0,
            top_p=asked.top_p or 1.0,
            seed=asked.seed and asked.seed % 2**64,
            stop=asked.stop,
        )
        for piece in reply:
            self.on_piece(piece)
        read, written = len(reply.prompt), len(reply.ids)
        usage = Usage(prompt_tokens=read, completion_tokens=written, total_tokens=read + written)
        return [("length" if reply.is_cut else "stop", usage)]


class Usage(BaseModel):
    prompt_tokens: int
    completion_tokens: int = Field(description="With the end token.")
    total_tokens: int


class ChatCompletion(BaseModel):
    """The whole answer, or one chunk of a stream."""

    id: str = Field(default_factory=lambda: f"chatcmpl-{uuid4().hex}")
    object: Literal["chat.completion", "chat.completion.chunk"]
    created: int = Field(default_factory=lambda: int(time.time()))
    model: str
    choices: list[dict[str, Any]] = []
    usage: Usage | None = None


class Error(BaseModel):
    message: str
    type: str
    param: str | None = None
    code: str | None = None


class Failure(BaseModel):
    error: Error

    @classmethod
    def of(cls, status: int, cause: str, param: str | None = None, code: str | None = None) -> "Failure":
        """The cause may quote half of a character, which JSON cannot hold."""
        cause, param = (text and text.encode(errors="backslashreplace").decode() for text in (cause, param))  # type: ignore[assignment]
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return cls(error=Error(message=cause, type=kind, param=param, code=code))
