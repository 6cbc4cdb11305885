"""The bodies that the server takes, and how a run answers each."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from seqyard.data.files import NO_CHARACTER
from seqyard.data.tables.in_memory import CsvLines
from seqyard.errors import InputError
from seqyard.kinds.answer_options import require_options
from seqyard.reporting.results import answer_record

MOST_LINES = 1000
MOST_TOKENS = 20_000  # To generate, over all of a request's prompts
WIDEST_BEAM = 32
_TOKEN_COST = 64  # Tokens are generated one by one, where a line's characters are read all at once.
_EXPLAINING_COST = 64  # The line is read again without each of its words.
Width = Annotated[int, Field(ge=1, le=WIDEST_BEAM)]


class Lines(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    inputs: list[str] = Field(
        description=f"Up to {MOST_LINES:,} lines, or those of a table.", examples=[["a line"]]
    )

    @field_validator("inputs")
    @classmethod
    def _is_text(cls, lines: list[str]) -> list[str]:
        for number, line in enumerate(lines, 1):
            if half := NO_CHARACTER.search(line):
                raise ValueError(f"line {number}: {half[0]!a} is half of a character")
        return lines

    def require(self, run: Any) -> None:
        """Raises for a request that is past a limit. A forecast's rows are one table, and are not counted."""
        if len(self.inputs) > MOST_LINES and not self.is_table(run):
            raise InputError(f"inputs has {len(self.inputs):,} lines, and the limit is {MOST_LINES:,}.")

    def is_table(self, run: Any) -> bool:
        return bool(run.forecasts or run.reads_series)

    def costs(self, run: Any) -> list[int]:
        return [len(line) + 1 for line in self.inputs]


class Predict(Lines):
    beam: Width | None = Field(None, description="For pairs, the width of the search. 1 is greedy.")
    nbest: Width | None = Field(None, description="Adds that many answers, best first, as `nbest`.")
    min_probability: Annotated[float, Field(ge=0, le=1)] | None = Field(
        None, description="A label or a span that is less likely is left out."
    )
    explain: bool = Field(False, description="Adds the words that mattered most, as `explanation`.")

    def require(self, run: Any) -> None:
        super().require(run)
        require_options(run.predictor(), self.min_probability, self.explain)

    def costs(self, run: Any) -> list[int]:
        width = self.beam or max(run.settings.decoding.beam, self.nbest or 1)
        return [cost * (_EXPLAINING_COST if self.explain else width) for cost in super().costs(run)]

    def group(self, run: Any) -> object:
        return (
            None
            if self.is_table(run)
            else ("predict", self.beam, self.nbest, self.min_probability, self.explain)
        )

    def outputs(self, run: Any, lines: list[str]) -> list[Any]:
        if run.forecasts:
            return list(run.forecast(CsvLines(lines)))
        lines = list(run.series(lines)) if run.reads_series else lines
        found = run.answers(
            lines,
            beam=self.beam,
            nbest=self.nbest or 1,
            min_probability=self.min_probability,
            explain=self.explain,
        )
        return [answer_record(*both, self.nbest is not None) for both in zip(lines, found, strict=True)]


class Forecast(Lines):
    def require(self, run: Any) -> None:
        if not run.forecasts:
            raise InputError(f"this model makes no forecasts: its task is '{run.task.name}'. Use /predict.")

    def group(self, run: Any) -> object:
        return None

    def outputs(self, run: Any, lines: list[str]) -> list[Any]:
        return list(run.predictor().with_history(CsvLines(lines)))


class Score(Lines):
    def group(self, run: Any) -> object:
        return "score"

    def outputs(self, run: Any, lines: list[str]) -> list[Any]:
        found = run.line_scores(lines)
        return [{"input": line, **score._asdict()} for line, score in zip(lines, found, strict=True)]


class Generate(Lines):
    tokens: int = 200
    temperature: float = 1.0
    top_p: float = 1.0
    seed: int | None = None

    def require(self, run: Any) -> None:
        super().require(run)
        if (asked := self.tokens * len(self.inputs)) > MOST_TOKENS:
            raise InputError(f"that is {asked:,} tokens to generate, and the limit is {MOST_TOKENS:,}.")

    def costs(self, run: Any) -> list[int]:
        return [cost + _TOKEN_COST * self.tokens for cost in super().costs(run)]

    def group(self, run: Any) -> object:
        return None

    def outputs(self, run: Any, lines: list[str]) -> list[Any]:
        options = self.model_dump(exclude={"inputs"})
        return [{"input": prompt, "answer": run.generate(prompt, **options)} for prompt in lines]
