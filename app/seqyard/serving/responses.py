"""The bodies that the server gives, as `/openapi.json` describes them."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from seqyard.kinds.protocols import DescribesInput, Expected
from seqyard.notices import Notice
from seqyard.plugin.params import TableParams
from seqyard.serving.guard import BODY_SECONDS, MOST_BYTES
from seqyard.serving.requests import WIDEST_BEAM
from seqyard.serving.stored import model_name, version_of

_CAUSES = {
    401: "The token is missing or wrong.",
    403: "Another site's page sent it, or its `Host` is not allowed.",
    408: f"The body took over {BODY_SECONDS} seconds to arrive.",
    413: f"The body is over {MOST_BYTES:,} bytes.",
    415: "The `Content-Type` is not `application/json`.",
    422: "The body or one of its lines is malformed, is past a limit, or does not suit the model.",
    500: "Answering failed. The server's log has the cause.",
    503: "The queue is full (see `Retry-After`), or the server is stopping.",
}
OF_A_POST = (408, 413, 415, 422, 500, 503)


class Refusal(BaseModel):
    detail: str = Field(description="The cause, as a sentence.")


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """FastAPI's `responses` for these."""
    return {status: {"model": Refusal, "description": _CAUSES[status]} for status in statuses}


class Outputs(BaseModel):
    outputs: list[dict[str, Any]]
    notices: list[Notice] = Field([], description="Warnings about the request as a whole, if there are any.")


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    task: str
    step: int
    version: int | None = Field(description="An export's.")
    reads: Literal["lines", "table"] = Field(description="Whether each of `inputs` is answered by itself.")
    generates: bool
    nbest: int | None = Field(description="The usual number of alternatives, if the model gives any.")

    @classmethod
    def of(cls, run: Any) -> "Health":
        return cls(
            task=run.task.name,
            step=run.step,
            version=version_of(run),
            reads="table" if run.forecasts or run.reads_series else "lines",
            generates=run.generates,
            nbest=min(run.settings.decoding.beam, WIDEST_BEAM) if run.has_alternatives else None,
        )


class Description(Health):
    name: str = Field(description="Its folder's.")
    summary: str
    expects: str
    example: str = Field(description="Made-up lines for `inputs`, if there are any.")
    forecasts: bool
    explains: bool
    can_abstain: bool
    min_probability: float | None = Field(description="The server's own threshold.")
    most_bytes: int = Field(MOST_BYTES, description="In a request's body.")

    @classmethod
    def of(cls, run: Any) -> "Description":
        predictor = run.predictor()
        # Such a task's summary is about its training files.
        reads_any_file = run.task.source == "built-in" and issubclass(run.task.params, TableParams)
        expected = (
            predictor.expects()
            if isinstance(predictor, DescribesInput)
            else Expected("One input in each line.", "")
        )
        return cls(
            **dict(Health.of(run)),
            name=model_name(run),
            summary="" if reads_any_file else run.task.summary,
            expects=expected.description,
            example=expected.example,
            forecasts=run.forecasts,
            explains=run.explains,
            can_abstain=run.can_abstain,
            min_probability=run.settings.decoding.min_probability,
        )
