"""`/v1`: the part of OpenAI's HTTP interface that chat clients need."""

import asyncio
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.types import Receive, Scope, Send

from seqyard.console import print_message
from seqyard.errors import OUT_OF_MEMORY, InputError
from seqyard.kinds.chat.preprocessor import TooLong
from seqyard.serving.batcher import Batcher, Busy
from seqyard.serving.chat import ChatCompletion, ChatRequest, Completion, Failure
from seqyard.serving.connections import CLIENT_LEFT
from seqyard.serving.stored import model_name

PREFIX = "/v1/"
_NO_OBJECT = 'the body should be a JSON object, such as {"messages": [{"role": "user", "content": "Hello"}]}.'
_EVENTS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]


def refusal(
    status: int, cause: str, headers: Mapping[str, str] | None = None, **more: str | None
) -> Response:
    return Response(Failure.of(status, cause, **more).model_dump_json(), status, headers, "application/json")


class _ChatRoute(APIRoute):
    """It reads the body itself, to name a fault as OpenAI's clients expect."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        async def handle(request: Request) -> Any:
            try:
                body = ChatRequest.model_validate(await request.json())
            except ValidationError as error:
                return _faulty(error.errors()[0])
            except (ValueError, RecursionError):
                return refusal(400, _NO_OBJECT)
            return await self.endpoint(body)

        return handle


def chat_routes(batcher: Batcher) -> APIRouter:
    routes = APIRouter(
        prefix=PREFIX.rstrip("/"),
        responses={"4XX": {"model": Failure, "description": "A refusal, with its cause."}},
    )

    async def chat_completions(body: ChatRequest) -> Response:
        """A chat model's next message. With `stream`, it comes in server-sent events as it is written."""
        if not batcher.run.chats:
            cause = f"the model's task is '{batcher.run.task.name}', and it is no chat model. Use /predict."
            return refusal(404, cause, code="model_not_found")
        return _Answer(batcher, body)

    routes.add_api_route(
        "/chat/completions",
        chat_completions,
        methods=["POST"],
        response_model=ChatCompletion,
        route_class_override=_ChatRoute,
    )

    @routes.get("/models")
    async def models() -> dict[str, Any]:
        """The chat model that is being served, if it is one."""
        run = batcher.run
        return {"object": "list", "data": [_card(run)] if run.chats else []}

    @routes.get("/models/{name:path}", include_in_schema=False)
    async def model(name: str) -> Any:
        if batcher.run.chats and name == model_name(batcher.run):
            return _card(batcher.run)
        return refusal(404, f"there is no model {name[:100]!r}. See /v1/models.", code="model_not_found")

    @routes.api_route("/{other:path}", methods=["GET", "POST", "PUT", "DELETE"], include_in_schema=False)
    async def unknown(other: str) -> Response:
        return refusal(404, "this server has only POST /v1/chat/completions and GET /v1/models.")

    return routes


class _Answer(Response):
    """It begins with the first piece of text, so that a fault before that has its own status."""

    def __init__(self, batcher: Batcher, request: ChatRequest) -> None:
        super().__init__()
        self._batcher, self._request, self._has_begun = batcher, request, False
        kind: Any = "chat.completion.chunk" if request.stream else "chat.completion"
        self._blank = ChatCompletion(object=kind, model=model_name(batcher.run))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        loop, pieces = asyncio.get_running_loop(), asyncio.Queue[str | None]()
        work = Completion(self._request, lambda piece: loop.call_soon_threadsafe(pieces.put_nowait, piece))
        writing = asyncio.create_task(self._batcher.answer(work))
        writing.add_done_callback(lambda _: pieces.put_nowait(None))
        try:
            text = ""
            while (piece := await pieces.get()) is not None:
                text += piece
                if self._request.stream:
                    await self._chunk(send, {"content": piece})
            ((reason, usage),), _ = writing.result()
        except asyncio.CancelledError as cancelled:
            if CLIENT_LEFT in cancelled.args or not self._has_begun:
                raise
            return await self._end(send, refusal(503, "the server is stopping.").body)
        except Exception as error:
            failure = _failed(error)
            return await (self._end(send, failure.body) if self._has_begun else failure(scope, receive, send))
        finally:
            writing.cancel()
        if not self._request.stream:
            message = {"role": "assistant", "content": text, "refusal": None}
            whole = self._with(choices=[_choice(reason, message=message)], usage=usage)
            return await Response(whole, media_type="application/json")(scope, receive, send)
        await self._chunk(send, {}, reason)
        if self._request.stream_options.include_usage:
            await self._event(send, self._with(usage=usage))
        return await self._end(send, b"[DONE]")

    async def _chunk(self, send: Send, delta: dict[str, str], reason: str | None = None) -> None:
        if not self._has_begun:
            self._has_begun = True
            await send({"type": "http.response.start", "status": 200, "headers": _EVENTS})
            await self._chunk(send, {"role": "assistant", "content": ""})
        await self._event(send, self._with(choices=[_choice(reason, delta=delta)]))

    async def _event(self, send: Send, data: Any, is_last: bool = False) -> None:
        await send({"type": "http.response.body", "body": b"data: %b\n\n" % data, "more_body": not is_last})

    async def _end(self, send: Send, data: Any) -> None:
        await self._event(send, data, is_last=True)

    def _with(self, **fields: list[Any] | BaseModel) -> bytes:
        return self._blank.model_copy(update=fields).model_dump_json().encode()


def _choice(reason: str | None, **content: Any) -> dict[str, Any]:
    return {"index": 0, **content, "logprobs": None, "finish_reason": reason}


def _card(run: Any) -> dict[str, Any]:
    return {
        "id": model_name(run),
        "object": "model",
        "created": int(run.path.stat().st_mtime),
        "owned_by": "seqyard",
    }


def _faulty(fault: Any) -> Response:
    where, cause = ".".join(map(str, fault["loc"]))[:100], fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        return refusal(400, f"{where} is not supported.", param=where, code="unsupported_parameter")
    if not where:
        return refusal(400, f"{cause}." if fault["type"] == "value_error" else _NO_OBJECT)
    return refusal(400, f"{where}: {cause}.", param=where)


def _failed(error: Exception) -> Response:
    match error:
        case TooLong():
            return refusal(400, str(error), param="messages", code="context_length_exceeded")
        case InputError():
            return refusal(400, str(error))
        case MemoryError():
            return refusal(400, OUT_OF_MEMORY)
        case Busy():
            return refusal(503, "the queue is full. Try again shortly.", {"Retry-After": "1"})
    with suppress(OSError):
        print_message("".join(traceback.format_exception(error)).rstrip())
    return refusal(500, f"answering failed with {type(error).__name__}; see the server's log.")
