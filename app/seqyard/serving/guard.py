"""What every request passes first: the token, the limits on its body, and the count of it."""

import asyncio
import hmac
import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BYTES = 1_000_000
_BODY_SECONDS = 30  # Without this, a client that stalls would keep the server from stopping.
_OPEN = {"/", "/health", "/docs", "/openapi.json"}  # These need no token.
_COUNTED = {*_OPEN, "/predict", "/generate", "/score", "/metrics"}


class Metrics:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Counter("seqyard_requests", "Requests answered.", ["path", "status"], registry=own)
        self.seconds = Histogram("seqyard_request_seconds", "Time to answer.", ["path"], registry=own)
        self.batch = Histogram(
            "seqyard_batch_lines", "Lines answered together.", buckets=[2**n for n in range(11)], registry=own
        )
        self.waiting = Gauge("seqyard_waiting_lines", "Lines in the queue.", registry=own)


class Guard:
    def __init__(self, app: ASGIApp, token: str, metrics: Metrics) -> None:
        self._app = app
        self._token = token.encode(errors="surrogateescape")
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            self._require_token(scope)
            unread = [await _whole_body(scope, receive)]
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            await response(scope, receive, noting)
        else:

            async def again() -> Message:
                return unread.pop() if unread else await receive()

            MutableHeaders(scope=scope)["content-type"] = "application/json"  # `curl -d` calls it a form.
            await self._app(scope, again, noting)
        finally:
            path = scope["path"] if scope["path"] in _COUNTED else "other"
            self._metrics.requests.labels(path, status).inc()
            self._metrics.seconds.labels(path).observe(time.perf_counter() - started)

    def _require_token(self, scope: Scope) -> None:
        if self._token and scope["path"] not in _OPEN:
            scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode("latin-1"), self._token):
                wanted = "this server needs the header 'Authorization: Bearer TOKEN', with its token."
                raise HTTPException(401, wanted, {"WWW-Authenticate": "Bearer"})


async def _whole_body(scope: Scope, receive: Receive) -> Message:
    body, declared = bytearray(), int(Headers(scope=scope).get("content-length", 0))
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            while max(declared, len(body)) <= MOST_BYTES:
                message = await receive()
                body += message.get("body", b"")
                if not message.get("more_body") and len(body) <= MOST_BYTES:
                    return {**message, "body": bytes(body)}
    except TimeoutError:
        raise HTTPException(408, f"the body did not arrive within {_BODY_SECONDS} seconds.") from None
    raise HTTPException(413, f"the body is over the limit of {MOST_BYTES:,} bytes.")
