"""Scoring a run on a split, for `evaluate` and `compare`."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqyard.api.settings import Data, changed, data_entries
from seqyard.config.layers import Overrides
from seqyard.data.fingerprint import Fingerprint
from seqyard.errors import InputError
from seqyard.kinds.metrics import INTERVAL, Metric, MetricSet, Values
from seqyard.kinds.predictor import Outcome
from seqyard.training.bootstrap import Breakdown, interval

if TYPE_CHECKING:
    from seqyard.api.run import Run


class Scoring:
    """Making one reads the split, and runs no model.

    Attributes:
        main: the metric that the run is judged by.
    """

    def __init__(self, run: "Run", split: str, data: Data, overrides: Overrides) -> None:
        run._require_run("evaluated")
        from seqyard.training.evaluation import Evaluator

        if split not in ("valid", "test"):
            raise InputError(f"the split should be 'valid' or 'test'; found {split!r}.")
        self.run, self._split = run, split
        self._settings, names_precision = changed(run.task, run.settings, overrides)
        if names_precision:
            raise InputError("training.precision is built into the model; give it to `seqyard.load`.")
        with data_entries(data, split) as (entries, _):
            self._is_own = not entries
            if self._is_own and split == "valid" and run.settings.training.refit:
                raise InputError(
                    f"{run.path} was refitted on its validation data, so it has no validation figure. "
                    "Use --split test, or give other examples with --data."
                )
            self.data = run._data_to_score(split, entries, self._settings)
            self.batches = self.data.evaluation_batches(split)
        self.evaluator = Evaluator(run.model, self.data, self._settings)
        self.metrics: MetricSet = run.task.kind.metrics_for(run.task, self.data)
        self.main: Metric = self.metrics.main(run.settings.training.best_metric)
        self._has_changed = self._is_own and not self._is_as_trained()

    @property
    def fingerprint(self) -> Fingerprint:
        return self.data.fingerprints.get(self._split) or Fingerprint.of_batches(self.batches)

    def scored(self, metric: Metric) -> tuple[Values, Breakdown]:
        """Every metric's value, and `metric` and the outcomes by unit."""
        breakdown = Breakdown(metric, self.data, self.batches, keeps_outcomes=True)
        return self.evaluator(self.batches, self._split, breakdown=breakdown), breakdown

    def report(self, errors: Path | None, cache: int, with_interval: bool, dynamic: bool = False) -> Values:
        """What `Run.evaluate` returns."""
        predictor, mistakes = self.evaluator.predictor, list[Outcome]()
        more: Values = {"data_changed": True} if self._has_changed else {}
        if dynamic:
            more["dynamic"] = predictor.dynamically(self._own_batches, self.batches, cache)
        elif cache:
            more["cache"] = predictor.with_cache(cache, self._own_batches("valid"), self.batches)
        breakdown = Breakdown(self.main, self.data, self.batches, False) if with_interval else None
        values = self.evaluator(self.batches, self._split, mistakes if errors else None, breakdown)
        if breakdown and self.main.name in values and (ends := interval(self.main, breakdown.entries)):
            values.setdefault(self.main.name + INTERVAL, list(ends))
        if errors:
            records = map(_mistake, predictor.ranked(mistakes))
            errors.write_text("".join(json.dumps(r, ensure_ascii=False) + "\n" for r in records), "utf-8")
        return {"step": self.run.step, **values, **more}

    def _own_batches(self, split: str) -> Sequence[Any]:
        """Those of the run's own files. The training split keeps the layout that it was trained in."""
        if self._split == split and self._is_own:
            return self.batches
        settings = self.run.settings if split == "train" else self._settings
        return self.run._data_to_score(split, [], settings).evaluation_batches(split)

    def _is_as_trained(self) -> bool:
        """Warns if the split's files no longer hold what they did in training."""
        for name, now in self.data.fingerprints.items():
            then = self.run._manifest.data.get(name, now)
            if then != now and (files := self.data.files_of(self._split)):
                size = "as many but with other content" if now.size == then.size else now.size
                warnings.warn(
                    f"the {self._split} split ({', '.join(files)}) has changed since training: {then.size} "
                    f"then, {size} now. These figures do not compare with the run's own.",
                    stacklevel=1,
                )
                return False
        return True


def _mistake(outcome: Outcome) -> dict[str, Any]:
    file, line = outcome.place or (None, None)
    record = {
        "input": outcome.line,
        "answer": outcome.answer.text,
        "expected": outcome.expected,
        "references": outcome.references if len(outcome.references) > 1 else None,
        "file": file,
        "line": line,
        "score": None if outcome.answer.details else outcome.answer.score,
        **(outcome.answer.details or {}),
        "edit_distance": outcome.edit_distance,
    }
    return {key: value for key, value in record.items() if value is not None}
