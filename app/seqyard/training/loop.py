"""The training loop."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from seqyard.config.schema import Settings
from seqyard.errors import CheckFailed, Interrupted
from seqyard.models.base import SequenceModel
from seqyard.ops.checks import first_failed, statement
from seqyard.reporting.reporter import Reporter
from seqyard.runs.checkpoints import Checkpoints
from seqyard.runs.folder import RunFolder
from seqyard.runs.predictor import WorkedExample
from seqyard.tasks.batch import Batch
from seqyard.tasks.contract import ContractError
from seqyard.tasks.data import TaskData
from seqyard.training.evaluation import Evaluator
from seqyard.training.failures import BatchFailure
from seqyard.training.metrics import Metrics
from seqyard.training.optimizers import learning_rate
from seqyard.training.plan import rank
from seqyard.training.prefetch import prefetched
from seqyard.training.signals import held_signals
from seqyard.training.step_tf import StepResult, TrainStep

_WORKED_EXAMPLES = 4


class Trainer:
    """Trains a model into a run folder.

    Attributes:
        step: the last step that was taken.
        best: the validation metrics of the best checkpoint so far, with its step as `best_step`.
        examples: that checkpoint's answers to a few validation examples.
    """

    def __init__(
        self,
        settings: Settings,
        model: SequenceModel,
        data: TaskData,
        validation: Sequence[Batch],
        folder: RunFolder,
        reporters: Sequence[Reporter],
    ) -> None:
        self._settings = settings
        self._model = model
        self._data = data
        self._validation = validation
        self._folder = folder
        self._reporters = reporters
        self._checkpoints = Checkpoints(folder.checkpoints)
        self._update = TrainStep(model, settings)
        self._evaluate = Evaluator(model, data, settings)
        self._since_best = 0
        self.step = 0
        self.best: Metrics = {}
        self.examples: list[WorkedExample] = []

    def run(self) -> None:
        training = self._settings.training
        assert training.steps and training.eval_every, "the settings have been through `planned`"
        source = prefetched(self._data.training_batches(training.seed), training.steps)
        epoch_steps = self._data.epoch_steps()
        stretch = _Stretch()
        with held_signals() as signals, closing(source) as batches:
            for step in range(1, training.steps + 1):
                self.step, last = step, step == training.steps
                try:
                    started = time.perf_counter()
                    batch = next(batches)
                    rate = learning_rate(self._settings.optimizer, step, training.steps, epoch_steps)
                    result = self._train(step, batch, rate)
                    stretch.add(batch, result, time.perf_counter() - started)
                    for reporter in self._reporters:
                        reporter.stepped(step, stretch.loss / stretch.weight)

                    if last or step % training.log_every == 0:
                        self._log(step, {**stretch.means(), "learning_rate": rate})
                        stretch = _Stretch()
                    is_best = (last or step % training.eval_every == 0) and self._validate(step)
                    last = last or 0 < training.patience <= self._since_best
                    stopping = bool(signals) and not last
                    if is_best or last or stopping or step % training.checkpoint_every == 0:
                        self._save(step, is_best)
                except CheckFailed as failure:
                    raise self._explained(failure, step) from None
                if stopping:
                    raise Interrupted(f"stopped at step {step} and saved in {self._folder.path}.", signals[0])
                if last:
                    return

    def _train(self, step: int, batch: Batch, rate: float) -> StepResult:
        try:
            self._model.require(batch)
        except ContractError as error:
            raise self._data.blame(error, "train", step) from None
        result = self._update(batch, rate)
        if check := first_failed(result.checks):
            raise BatchFailure(check, batch, result.losses, self._model, f"step {step}")
        return result

    def _log(self, step: int, values: dict[str, float]) -> None:
        self._folder.log({"step": step, "split": "train", **values})
        for reporter in self._reporters:
            reporter.logged(step, values)

    def _validate(self, step: int) -> bool:
        """Returns whether the model is the best so far."""
        with self._update.average.in_place():
            metrics = self._evaluate(self._validation, "valid").metrics()
            examples = self._evaluate.predictor.worked_examples(self._validation, _WORKED_EXAMPLES)
        self._folder.log({"step": step, "split": "valid", **metrics})
        for reporter in self._reporters:
            reporter.validated(step, metrics, examples)
        training = self._settings.training
        is_best = not self.best or rank(metrics, training) < rank(self.best, training)
        self._since_best = 0 if is_best else self._since_best + 1
        if is_best:
            self.best, self.examples = {"best_step": step, **metrics}, examples
        return is_best

    def _save(self, step: int, is_best: bool) -> None:
        # A finite gradient can still overflow a weight, which only the next step would show.
        for weight in self._model.weights:
            if not np.isfinite(weight.numpy()).all():
                raise CheckFailed(
                    f"{statement('weights_finite', f' at step {step}')}\n  Found: {weight.path} is not.\n"
                    "  Try: a lower optimizer.learning_rate.",
                    "weights_finite",
                )
        state = self._update.state()
        with self._update.average.in_place():
            self._checkpoints.save(step, self._model, state, is_best)

    def _explained(self, failure: CheckFailed, step: int) -> CheckFailed:
        lines = [str(failure)]
        if isinstance(failure, BatchFailure):
            path = self._folder.failures / f"step-{step}.npz"
            failure.save_batch(path)
            lines.append(f"  The batch is saved in {path}.")
        latest = self._checkpoints.steps().get("latest")
        lines.append(
            f"  The checkpoint of step {latest} is untouched." if latest else "  No checkpoint was saved."
        )
        return CheckFailed("\n".join(lines), failure.check)


@dataclass
class _Stretch:
    """The steps since the last logged one."""

    loss: float = 0.0
    weight: float = 0.0
    examples: int = 0
    tokens: int = 0
    seconds: float = 0.0
    norms: list[float] = field(default_factory=list)

    def add(self, batch: Batch, result: StepResult, seconds: float) -> None:
        self.loss += float(result.losses.sum(dtype=np.float64))
        self.weight += float(batch.mask.sum(dtype=np.float64))
        self.examples += len(batch)
        self.tokens += int(np.count_nonzero(batch.mask))
        self.seconds += seconds
        self.norms.append(float(result.gradient_norm))

    def means(self) -> dict[str, float]:
        return {
            "loss": self.loss / self.weight,
            "gradient_norm": sum(self.norms) / len(self.norms),
            "steps_per_second": len(self.norms) / self.seconds,
            "examples_per_second": self.examples / self.seconds,
            "tokens_per_second": self.tokens / self.seconds,
        }
