"""What only some kinds can do. A class takes part by having the methods; callers ask with `isinstance`."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from seqyard.data.batch import Array, Batch
from seqyard.data.fingerprint import Fingerprint
from seqyard.data.shapes import Shapes
from seqyard.data.tables.cells import Layout
from seqyard.data.tables.in_memory import InMemory
from seqyard.kinds.metrics import Results
from seqyard.kinds.predictor import Answer, Outcome, WorkedExample

# Preprocessors


@runtime_checkable
class ReadsColumns(Protocol):
    """Without it, `predict` reads a table's source column."""

    def input_columns(self) -> Sequence[str]:
        """The roles of the columns to read."""

    def line_of_cells(self, cells: Mapping[str, Sequence[str | None]], joiner: str) -> str:
        """The line to answer, from a row's cells by role."""


@runtime_checkable
class ScoresStretches(Protocol):
    """Only some stretches of an example are scored, and `preview` shows which."""

    def stretches(self, row: Any) -> Sequence[tuple[str, str]]:
        """Each stretch of a batch of one, as what is done with it and its tokens."""


@runtime_checkable
class ReadsSeries(Protocol):
    """An input is a numeric sequence, which may take many rows of a table."""

    def series_lines(self, given: Any, columns: Mapping[str, Any], layout: Layout) -> Iterator[Any]:
        """A line for each sequence in a file, in lines, in a frame or in an array, with its row's `cells`."""


# Datasets

# In `fitted`: the labels that a run has added to the one that it started from, and that one's examples
ADDED, REHEARSED = "added", "rehearsed"


@runtime_checkable
class AddsLabels(Protocol):
    def start_from(self, path: str, trained_on: Fingerprint, dataset: Callable[[], Any]) -> None:
        """Lets `prepare` add labels to those of the run at `path`. `dataset` opens that run's own."""


@runtime_checkable
class SolvesModel(Protocol):
    def can_solve(self, model: Any) -> bool:
        """Whether the model's first weights can be computed from the training data."""

    def solve(self, model: Any) -> str:
        """Gives it those weights. Returns a note for the user."""


@runtime_checkable
class CountsClasses(Protocol):
    def class_counts(self) -> Array | None:
        """How often each class occurs in training, from which a model may set its output bias."""


@runtime_checkable
class EncodesOnce(Protocol):
    def encode_once(self, encode: Callable[[Batch], Array], validation: Sequence[Any]) -> Sequence[Batch]:
        """Adds a frozen encoder's outputs to all batches, as `encoded`. Returns the validation batches."""


@runtime_checkable
class ReplaysBatches(Protocol):
    def resumed_batches(self, seed: int, start: int, replayed: Callable[[Batch], None]) -> Iterator[Batch]:
        """`training_batches` for a source that cannot seek. It gives `replayed` each batch that it skips."""


@runtime_checkable
class HasHarderExamples(Protocol):
    def harder_batches(self, examples: int) -> Sequence[Batch]:
        """Validation batches past the trained difficulties."""


@runtime_checkable
class HasChecks(Protocol):
    def checks(self, shapes: Shapes, validation: Sequence[Any]) -> Mapping[str, Callable[[], str]]:
        """More for `seqyard check` to try. Each returns what it found, or raises `InputError`."""


@runtime_checkable
class HasPreview(Protocol):
    def preview_arrays(self, split: str, batch: Batch) -> Mapping[str, Any]:
        """What `seqyard preview` lists of a batch, if not all of its arrays."""


@runtime_checkable
class HasUnits(Protocol):
    """Without it, each row is an independent example, and any two runs' metrics can be compared."""

    def units_of(self, batches: Sequence[Any]) -> Iterable[Sequence[Hashable]]:
        """For each row of some evaluation batches, the unit that a bootstrap draws it with.

        Rows that depend on each other share a unit. Two runs on one split must name their units alike.
        """

    def basis(self, metric: str) -> Mapping[str, Any]:
        """What a metric depends on beside the model and the examples, each under a plural noun."""


# Predictors

Choice = tuple[Any, Any]  # What was chosen, or None for a float answer; and the numbers behind it


class LineScore(NamedTuple):
    log_probability: float  # Natural, of the line's tokens and its end
    tokens: int
    unknown: int  # How many of them were scored as <unk>


class Expected(NamedTuple):
    description: str  # A sentence or two
    example: str  # Lines that are made up, and never training data. It may be empty.


@runtime_checkable
class DescribesInput(Protocol):
    def expects(self) -> Expected:
        """What the server's page tells a newcomer."""


@runtime_checkable
class GivesAlternatives(Protocol):
    """It takes `--beam` and `--nbest`."""

    width: int  # The most answers that a line gets


@runtime_checkable
class Abstains(Protocol):
    """It takes `--min-probability`."""

    @property
    def can_abstain(self) -> bool:
        """Whether this run's answers have probabilities. A number has none."""

    def at_least(self, answers: list[Answer], min_probability: float) -> list[Answer]:
        """A line's answers without the labels or spans that are less likely than that."""


def can_abstain(predictor: object) -> bool:
    return isinstance(predictor, Abstains) and predictor.can_abstain


@runtime_checkable
class Explains(Protocol):
    """It takes `--explain`."""

    def explanation(self, line: str, best: Answer) -> list[dict[str, Any]]:
        """The parts of a line that mattered most, each with its `text` and `weight`. Raises ValueError."""


@runtime_checkable
class GeneratesText(Protocol):
    def generate(self, prompt: str, tokens: int, temperature: float, top_p: float, seed: int | None) -> str:
        """`prompt` and its continuation."""

    def score(self, lines: Iterable[str], batch_size: int) -> Iterator[LineScore]:
        """The probability of each line by itself."""

    def samples(self) -> list[str]:
        """A few texts for TensorBoard."""

    def with_cache(self, size: int, fitted_on: Sequence[Any], scored: Sequence[Any]) -> dict[str, Any]:
        """The perplexity of `scored` with a neural cache."""

    def with_dynamic_evaluation(
        self, trained: Any, fitted_on: Sequence[Any], scored: Sequence[Any], cache: int
    ) -> dict[str, Any]:
        """The perplexity of `scored` under dynamic evaluation. `trained` is the run's own dataset."""


@runtime_checkable
class Replies(Protocol):
    def reply(
        self,
        messages: Sequence[Any],
        tokens: int | None,
        temperature: float,
        top_p: float,
        seed: int | None,
        stops: Sequence[str],
    ) -> Iterable[str]:
        """The assistant's next message in a chat, in pieces as it is written."""


class ForecastRows(NamedTuple):
    rows: list[dict[str, Any]]  # The first of a series has its `notices`, if there are any.
    plots: list["ForecastPlot"]  # Of the first few series


@runtime_checkable
class Forecasts(Protocol):
    """It answers a table as a whole, and not each line."""

    def forecast(self, table: list[str] | InMemory, encoding: str) -> ForecastRows:
        """The rows that come after those of a table, which may be in several files."""

    def with_history(self, table: InMemory) -> list[dict[str, Any]]:
        """For each series and target, its `name`, its latest `history` as it was read, and its `forecast`."""


@runtime_checkable
class Calibrates(Protocol):
    def calibrate(self, validation: Sequence[Any]) -> None:
        """Before each evaluation in training, fits the model's temperature."""


@runtime_checkable
class RanksMistakes(Protocol):
    def ranked(self, mistakes: Sequence[Outcome]) -> list[Outcome]:
        """The order of `evaluate --errors`, given that of the files."""


@runtime_checkable
class Replays(Protocol):
    """An ONNX export is compared with its run on validation batches by these."""

    def replay(self, batch: Any) -> Results:
        """The results on an evaluation batch, from the kind's graphs alone."""

    def choices(self, results: Results) -> Iterable[Choice]:
        """The answers in what `replay` gave."""


# Predictors that draw in TensorBoard


class HeatMap(NamedTuple):
    weights: Array  # [outputs, inputs], from 0 to 1
    outputs: list[str]
    inputs: list[str]
    titles: tuple[str, str] = ("answer", "input")  # Of those two axes
    counts: Array | None = None  # [outputs, inputs], to write into the cells


class ForecastPlot(NamedTuple):
    title: str
    history: Array  # [L], and NaN where a value is missing
    future: Array  # [H]
    quantiles: Array  # [H, 3]


class ByDifficulty(NamedTuple):
    values: dict[float, float]
    trained: tuple[float, float] | None  # The lowest and highest difficulty in training


@runtime_checkable
class ShowsHeatMaps(Protocol):
    def heat_maps(self, validation: Sequence[Any], examples: Sequence[WorkedExample]) -> dict[str, HeatMap]:
        """Where the model looks as it gives its own answers, by tag."""


@runtime_checkable
class ShowsDifficulty(Protocol):
    def by_difficulty(self, values: Mapping[str, Any], harder: Sequence[Any]) -> dict[str, ByDifficulty]:
        """The validation metrics that go by difficulty, continued on the `harder` batches."""


@runtime_checkable
class ShowsCharts(Protocol):
    def charts(
        self, values: Mapping[str, Any], validation: Sequence[Any]
    ) -> dict[str, HeatMap | ForecastPlot]:
        """Pictures of the validation results, by tag."""
