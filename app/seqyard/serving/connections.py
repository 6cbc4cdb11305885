"""What uvicorn leaves out: limits on a request's headers, and an end to a request whose client has left."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

CLIENT_LEFT = "the client has left"  # The message of a request's cancellation
_HEADER_SECONDS, _HEADER_BYTES = 10, 1_000_000


class Connection(HttpToolsProtocol):
    """It closes when the next request's headers are late or too large."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.app = self._answer
        self._answering: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._header_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_headers()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._await_headers()

    def data_received(self, data: bytes) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > _HEADER_BYTES:
            self.transport.close()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_timer()
        if self._answering:
            self._answering.cancel(CLIENT_LEFT)

    async def _answer(self, *request: Any) -> None:
        self._answering = asyncio.current_task()
        await self.config.loaded_app(*request)

    def _await_headers(self) -> None:
        self._stop_timer()
        self._timer = self.loop.call_later(_HEADER_SECONDS, self._close_unless_asked)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _close_unless_asked(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()
