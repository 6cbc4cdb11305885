"""The HTTP interface."""

from importlib import metadata, resources
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic_core import to_json

from seqyard.errors import InputError
from seqyard.serving.batcher import QUEUE_LINES, Batcher, Busy
from seqyard.serving.guard import Guard, Metrics
from seqyard.serving.requests import WIDEST_BEAM, Generate, Outputs, Predict, Score

_POLICY = "default-src 'unsafe-inline'; connect-src 'self'; img-src data:"  # Nothing from outside


def application(batcher: Batcher, metrics: Metrics, token: str) -> FastAPI:
    app = FastAPI(title="Seqyard", version=metadata.version("seqyard"), redoc_url=None)
    app.add_middleware(Guard, token=token, metrics=metrics)
    app.add_exception_handler(RequestValidationError, _malformed)
    app.add_exception_handler(Exception, _failed)
    page = resources.files("seqyard.serving").joinpath("page.html").read_text("utf-8")

    async def answer(body: Predict | Generate | Score) -> Response:
        try:
            body.require(batcher.run)
            return _json({"outputs": await batcher.outputs(body)})
        except InputError as error:
            return _json({"detail": str(error)}, 422)
        except Busy:
            full = f"the queue of {QUEUE_LINES:,} lines is full. Try again shortly."
            return _json({"detail": full}, 503, {"Retry-After": "1"})

    @app.post("/predict", response_model=Outputs)
    async def predict(body: Predict) -> Response:
        """For each line, what `seqyard predict --json` writes. A forecast takes the lines of a CSV file."""
        return await answer(body)

    @app.post("/generate", response_model=Outputs)
    async def generate(body: Generate) -> Response:
        """A language model's continuation of each prompt."""
        return await answer(body)

    @app.post("/score", response_model=Outputs)
    async def score(body: Score) -> Response:
        """A language model's log-probability of each line."""
        return await answer(body)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """Which model is answering."""
        run = batcher.run
        return {
            "status": "ok",
            "task": run.task.name,
            "step": run.step,
            "version": int(run.path.name) if run.model.is_export and run.path.name.isdecimal() else None,
            "reads": "lines" if run.task.kind.reads_lines else "table",
            "generates": run.generates,
            "nbest": min(run.settings.decoding.beam, WIDEST_BEAM) if run.has_alternatives else None,
        }

    @app.get("/metrics")
    async def prometheus() -> Response:
        """Counts and times, in Prometheus's text format."""
        metrics.waiting.set(batcher.waiting)
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def try_it() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY})

    return app


def _json(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_json(value, inf_nan_mode="null"), status, headers, "application/json")


async def _malformed(_: Request, error: Any) -> Response:
    fault = error.errors()[0]
    if fault["type"] == "json_invalid" or len(fault["loc"]) == 1:
        return _json({"detail": 'the body should be a JSON object, such as {"inputs": ["a line"]}.'}, 422)
    where = ".".join(map(str, fault["loc"][1:])).encode(errors="backslashreplace").decode()
    return _json({"detail": f"{where}: {fault['msg'].removeprefix('Value error, ')}."}, 422)


async def _failed(_: Request, error: Exception) -> Response:
    return _json({"detail": f"answering failed with {type(error).__name__}; see the server's log."}, 500)
