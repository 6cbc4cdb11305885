"""What every request passes first: who sent it, the limits on its body, and the count of it."""

import asyncio
import hmac
import time

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from seqyard.reporting.web_pages import HostNames, why_foreign_page
from seqyard.serving import chat_routes
from seqyard.serving.connections import CLIENT_LEFT
from seqyard.serving.metrics import Metrics
from seqyard.serving.pages import PAGE_FILES

MOST_BYTES = 1_000_000
_UNANSWERED = 499  # The status under which a request is counted if its client has left, as in nginx
BODY_SECONDS = 30
_OPEN = {*PAGE_FILES, "/health", "/openapi.json"}  # These need no token.
_COUNTED = {*_OPEN, "/model", "/predict", "/forecast", "/generate", "/score", "/metrics"}
_COUNTED |= {"/v1/chat/completions", "/v1/models"}
_UNNAMED_TYPES = ("", "application/x-www-form-urlencoded")  # What urllib and `curl -d` send by default


class Guard:
    """With no `token` it asks for none, and with no `hosts` it answers to any name."""

    def __init__(self, app: ASGIApp, token: str, hosts: HostNames | None, metrics: Metrics) -> None:
        self._app = app
        self._token = token.encode(errors="surrogateescape")
        self._hosts = hosts
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.perf_counter(), _UNANSWERED

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        async def again() -> Message:
            return unread.pop() if unread else await receive()

        try:
            headers = dict(Headers(scope=scope).items())
            self._require_sender(scope["path"], headers)
            unread = [{"type": "http.request", "body": await _whole_body(scope, receive, send)}]
            if scope["method"] == "POST":
                _require_json(headers)
            await self._app(scope, again, noting)
        except HTTPException as refusal:
            await _response(scope["path"], refusal)(scope, receive, noting)
        except asyncio.CancelledError as cancelled:
            if CLIENT_LEFT not in cancelled.args:
                await _response(scope["path"], HTTPException(503, "the server is stopping."))(
                    scope, receive, noting
                )
        except ClientDisconnect:
            pass
        finally:
            path = scope["path"] if scope["path"] in _COUNTED else "other"
            self._metrics.requests.labels(path, status).inc()
            self._metrics.seconds.labels(path).observe(time.perf_counter() - started)

    def _require_sender(self, path: str, headers: dict[str, str]) -> None:
        if cause := why_foreign_page(headers):
            raise HTTPException(403, cause)
        if self._has_token(headers):
            return
        if self._hosts and (cause := self._hosts.why_refused(headers)):
            raise HTTPException(403, cause)
        if self._token and path not in _OPEN:
            wanted = "this server needs the header 'Authorization: Bearer TOKEN', with its token."
            cause = f"the token is wrong: {wanted}" if headers.get("authorization") else wanted
            raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})

    def _has_token(self, headers: dict[str, str]) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_given = bool(self._token) and scheme.lower() == "bearer"
        return is_given and hmac.compare_digest(given.encode("latin-1"), self._token)


def _response(path: str, refusal: HTTPException) -> Response:
    if path.startswith(chat_routes.PREFIX):
        return chat_routes.refusal(refusal.status_code, refusal.detail, refusal.headers)
    return JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)


def _require_json(headers: dict[str, str]) -> None:
    """Any page can send a form or plain text without asking the server first. A browser names its Origin."""
    found = headers.get("content-type", "").partition(";")[0].strip().lower()
    is_a_program = found in _UNNAMED_TYPES and "origin" not in headers
    if not (is_a_program or found.endswith(("/json", "+json"))):
        raise HTTPException(415, f"the Content-Type should be application/json; found {found[:100]!a}.")


async def _whole_body(scope: Scope, receive: Receive, send: Send) -> bytes:
    """Starlette's limit is put round the reading alone, since its own refusal is not JSON."""
    body = bytearray()

    async def read(scope: Scope, limited: Receive, _: Send) -> None:
        try:
            async with asyncio.timeout(BODY_SECONDS):
                body.extend(await Request(scope, limited).body())
        except TimeoutError:
            raise HTTPException(408, f"the body did not arrive within {BODY_SECONDS} seconds.") from None
        except HTTPException:
            raise HTTPException(413, f"the body is over the limit of {MOST_BYTES:,} bytes.") from None

    await RequestBodyLimitMiddleware(read, MOST_BYTES)(scope, receive, send)
    return bytes(body)
