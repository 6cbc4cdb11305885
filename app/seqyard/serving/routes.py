"""The HTTP interface."""

import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from typing import Any, get_type_hints

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic_core import ValidationError, to_json

from seqyard.console import print_message
from seqyard.errors import OUT_OF_MEMORY, CheckFailed, InputError
from seqyard.notices import Notice
from seqyard.serving.batcher import QUEUE_LINES, Batcher, Busy
from seqyard.serving.chat import Failure
from seqyard.serving.chat_routes import chat_routes
from seqyard.serving.metrics import Metrics
from seqyard.serving.pages import page_routes
from seqyard.serving.requests import Forecast, Generate, Predict, Score
from seqyard.serving.responses import OF_A_POST, Description, Health, Outputs, refusals

_NO_OBJECT = 'the body should be a JSON object, such as {"inputs": ["a line"]}.'


class _JsonRoute(APIRoute):
    """It reads the endpoint's `body` itself, as FastAPI's general way takes longer than a small model."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        model = get_type_hints(self.endpoint)["body"]

        async def handle(request: Request) -> Any:
            try:
                body = model.model_validate(await request.json())
            except ValidationError as error:
                fault = error.errors()[0]
                where, cause = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
                return _refusal(422, f"{where}: {cause}." if where else _NO_OBJECT)
            except (ValueError, RecursionError):
                return _refusal(422, _NO_OBJECT)
            return await self.endpoint(body)

        return handle


def application(batcher: Batcher, metrics: Metrics, needs_token: bool) -> FastAPI:
    app = FastAPI(
        title="Seqyard",
        version=metadata.version("seqyard"),
        docs_url=None,  # FastAPI's own two pages run scripts from a CDN.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    posts, gets = APIRouter(route_class=_JsonRoute, responses=refusals(*OF_A_POST)), APIRouter()

    @posts.post("/predict", response_model=Outputs)
    async def predict(body: Predict) -> Response:
        """For each line, what `seqyard predict --json` writes. A forecast takes the lines of a CSV file."""
        return await _response(batcher, body)

    @posts.post("/forecast", response_model=Outputs)
    async def forecast(body: Forecast) -> Response:
        """For each series of a CSV file's lines: its `name`, its `history` as read, and its `forecast`."""
        return await _response(batcher, body)

    @posts.post("/generate", response_model=Outputs)
    async def generate(body: Generate) -> Response:
        """A language model's continuation of each prompt."""
        return await _response(batcher, body)

    @posts.post("/score", response_model=Outputs)
    async def score(body: Score) -> Response:
        """A language model's log-probability of each line."""
        return await _response(batcher, body)

    @gets.get("/model")
    async def model() -> Description:
        """The model's name and what it expects, with an example that is not from its training data."""
        return Description.of(batcher.run)

    @gets.get("/metrics", response_class=PlainTextResponse)
    async def prometheus() -> Response:
        """Counts and times, in Prometheus's text format."""
        metrics.waiting.set(batcher.waiting)
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    # `Guard` checks the token. This only puts it into the schema.
    token = [Depends(HTTPBearer(auto_error=False))] if needs_token else []
    for routes in (posts, gets):
        app.include_router(routes, dependencies=token, responses=refusals(*[401] * needs_token, 403))
    app.include_router(chat_routes(batcher), dependencies=token, responses={"5XX": {"model": Failure}})
    app.include_router(page_routes())

    @app.get("/health", responses=refusals(403))
    async def health() -> Health:
        """Which model is answering. It needs no token."""
        return Health.of(batcher.run)

    return app


async def _response(batcher: Batcher, body: Predict | Forecast | Generate | Score) -> Response:
    try:
        body.require(batcher.run)
        outputs, warnings = await batcher.answer(body)
        notices = [Notice("warning", message) for message in dict.fromkeys(warnings)]
        return _json({"outputs": outputs, "notices": notices} if notices else {"outputs": outputs})
    except (InputError, CheckFailed) as error:
        return _refusal(422, str(error))
    except MemoryError:
        return _refusal(422, OUT_OF_MEMORY)
    except Busy:
        return _refusal(
            503, f"the queue of {QUEUE_LINES:,} lines is full. Try again shortly.", {"Retry-After": "1"}
        )
    except Exception as error:
        with suppress(OSError):
            print_message(traceback.format_exc().rstrip())
        return _refusal(500, f"answering failed with {type(error).__name__}; see the server's log.")


def _json(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(value, inf_nan_mode="null"), status, headers, "application/json")


def _refusal(status: int, cause: str, headers: dict[str, str] | None = None) -> Response:
    """The cause may quote half of a character, which JSON cannot hold."""
    return _json({"detail": cause.encode(errors="backslashreplace").decode()}, status, headers)
