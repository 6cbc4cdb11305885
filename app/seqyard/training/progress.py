"""What the loop remembers from step to step. It is saved with each checkpoint."""

import json
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from seqyard.config.schema import TrainingSettings
from seqyard.data.batch import Batch
from seqyard.kinds.metrics import Values
from seqyard.kinds.predictor import WorkedExample
from seqyard.training.plan import rank

if TYPE_CHECKING:
    from seqyard.training.step import StepResult


_INTERVAL = "stretch"  # Its key in checkpoints


@dataclass
class Interval:
    """Totals over some steps, such as those since the last logged one."""

    steps: int = 0
    loss: float = 0.0
    weight: float = 0.0
    gradient_norm: float = 0.0
    examples: int = 0
    tokens: int = 0
    seconds: float = 0.0
    added: dict[str, float] = field(default_factory=dict)  # The model's own losses, weighted as `loss` is

    @classmethod
    def of(cls, batch: Batch, result: "StepResult", weight: float, seconds: float) -> "Interval":
        loss, tokens = float(result.losses.sum(dtype=np.float64)), int(np.count_nonzero(batch.mask))
        added = {name: float(term) * weight for name, term in result.added.items()}
        return cls(1, loss, weight, float(result.gradient_norm), len(batch), tokens, seconds, added)

    def add(self, other: "Interval") -> None:
        self.steps += other.steps
        self.loss += other.loss
        self.weight += other.weight
        self.gradient_norm += other.gradient_norm
        self.examples += other.examples
        self.tokens += other.tokens
        self.seconds += other.seconds
        for name, term in other.added.items():
            self.added[name] = self.added.get(name, 0.0) + term

    def losses(self) -> dict[str, float]:
        totals = {"loss": self.loss}
        if self.added:
            totals["added_loss"] = sum(self.added.values())
        if len(self.added) > 1:
            totals |= {f"added_loss/{name}": term for name, term in sorted(self.added.items())}
        return {name: total / self.weight for name, total in totals.items()}

    def means(self) -> dict[str, float]:
        return {
            **self.losses(),
            "gradient_norm": self.gradient_norm / self.steps,
            "steps_per_second": self.steps / self.seconds,
            "examples_per_second": self.examples / self.seconds,
            "tokens_per_second": self.tokens / self.seconds,
        }


@dataclass
class Progress:
    best: Values = field(default_factory=dict)  # The best evaluation so far, with its `best_step`
    examples: list[WorkedExample] = field(default_factory=list)  # Its answers to a few examples
    since_best: int = 0  # Evaluations
    interval: Interval = field(default_factory=Interval)
    validation_due: bool = False  # Of the last step, which a signal or an error may have put off

    def note(
        self, step: int, metrics: Values, examples: list[WorkedExample], training: TrainingSettings
    ) -> bool:
        """Records an evaluation. Returns whether it counts as the best, as one with no metrics does."""
        is_chosen = self.best and metrics and training.keep != "latest"
        is_best = not is_chosen or rank(metrics, training) < rank(self.best, training)
        self.since_best = 0 if is_best else self.since_best + 1
        if is_best:
            self.best, self.examples = {"best_step": step, **metrics}, examples
        return is_best

    def to_json(self) -> str:
        values = asdict(self)
        values[_INTERVAL] = values.pop("interval")
        return json.dumps(values)

    @classmethod
    def from_json(cls, text: str) -> "Progress":
        values = json.loads(text)
        examples = [WorkedExample(*example) for example in values["examples"]]
        interval, is_due = Interval(**values[_INTERVAL]), values.get("validation_due", False)
        return cls(values["best"], examples, values["since_best"], interval, is_due)

    @classmethod
    def from_log(cls, records: list[dict[str, Any]], training: TrainingSettings) -> "Progress":
        """All but the examples and the interval. Run format 1's checkpoints hold none of this."""
        progress = cls()
        for record in records:
            if record["split"] == "valid":
                metrics = {name: value for name, value in record.items() if name not in ("step", "split")}
                progress.note(record["step"], metrics, [], training)
        return progress
