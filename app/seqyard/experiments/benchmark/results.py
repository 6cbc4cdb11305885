"""What `seqyard.benchmark` returns."""

from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class Point:
    """The accuracy on the examples whose length is from `low` to `high`."""

    low: float
    high: float
    accuracy: float
    is_beyond: bool


@dataclass
class Scores:
    """A run that diverged has only its `weights` and an `error`."""

    weights: int
    accuracy: float | None = None  # Of the scored tokens, in the trained range
    accuracy_beyond: float | None = None  # On the harder examples past that range
    value: float | None = None  # The same two for the task's `metric`
    value_beyond: float | None = None
    state_size: int | None = None  # The numbers that it carries for one sequence
    state_growth: int = 0  # And those that each step adds
    steps: int | None = None
    steps_per_second: float | None = None  # In training
    error: str | None = None  # Why a figure is missing
    metrics: dict[str, float] = field(default_factory=dict)  # All, in the trained range
    axis: str = "length"  # Or "difficulty", if the harder examples are no longer
    by_length: list[Point] = field(default_factory=list)


@dataclass(kw_only=True)
class Result(Scores):
    task: str
    model: str
    seed: int
    units: int | None
    learning_rate: float | None  # None if it diverged at all of `rates`
    rates: list[float]  # Those that were tried
    metric: str
    split: str
    run: str | None

    @property
    def edge(self) -> str | None:
        """Whether its rate is the lowest or the highest of several."""
        ends = {self.rates[0]: "lowest", self.rates[-1]: "highest"}
        return ends.get(self.learning_rate or 0) if len(self.rates) > 1 else None


@dataclass
class Benchmark:
    results: list[Result]  # For each task, model and seed
    notes: list[str]  # What a reader of the table should know
    files: list[str] = field(default_factory=list)
    styles: dict[str, str] = field(default_factory=dict, repr=False)  # How each task's metric is printed

    def by_task(self) -> dict[str, dict[str, list[Result]]]:
        """Each task's models, and their seeds."""
        found: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
        for result in self.results:
            found[result.task][result.model].append(result)
        return found
