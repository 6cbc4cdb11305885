"""Scoring a run on a split, for `evaluate` and `compare`."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from seqyard.config.layers import Overrides
from seqyard.data.fingerprint import Fingerprint
from seqyard.data.splits import entries_for
from seqyard.errors import InputError
from seqyard.kinds.abstaining import ABSTAINING, thresholds
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.metrics import INTERVAL, Metric, MetricSet, Values
from seqyard.kinds.predictor import Outcome
from seqyard.kinds.protocols import GeneratesText, RanksMistakes
from seqyard.runs.loaded import LoadedRun
from seqyard.runs.settings import Data, changed, data_entries
from seqyard.training.bootstrap import Breakdown, interval
from seqyard.training.refit import to_score


class Scoring:
    """Making one reads the split, and runs no model.

    Attributes:
        main: the metric that the run is judged by.
    """

    def __init__(self, run: LoadedRun, split: str, data: Data = (), overrides: Overrides = ()) -> None:
        run.refuse_export("evaluated")
        from seqyard.training.evaluation import Evaluator  # It needs Keras, which an export does without.

        if split not in ("valid", "test"):
            raise InputError(f"the split should be 'valid' or 'test'; found {split!r}.")
        with data_entries(data, split) as (entries, rows):
            self._is_own, self._split = not entries, split
            self.run = run = to_score(run, split) if self._is_own else run
            self._settings, names_precision = changed(run.task, run.settings, overrides)
            if names_precision:
                raise InputError("training.precision is built into the model; give it to `seqyard.load`.")
            self.data = run.dataset(split, entries, self._settings)
            self.batches = self.data.evaluation_batches(split)
            self._files = self.data.files_of(split) if entries and not rows else []
            self._has_rows = rows is not None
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

    def report(
        self,
        errors: Path | None,
        cache: int,
        with_interval: bool,
        dynamic: bool = False,
        precision: float | None = None,
        min_probability: float | None = None,
    ) -> Values:
        """What `Run.evaluate` returns."""
        predictor, mistakes = self.evaluator.predictor, list[Outcome]()
        more: Values = {"data_changed": True} if self._has_changed else {}
        if dynamic or cache:
            more |= self._with_cache_or_dynamic(cache, dynamic)
        breakdown = Breakdown(self.main, self.data, self.batches, False) if with_interval else None
        given = self._settings.decoding.min_probability if min_probability is None else min_probability
        table = partial(thresholds, precision=precision, min_probability=given)
        metrics = [replace(one, value=table) if one.name == ABSTAINING else one for one in self.metrics]
        values = self.evaluator(self.batches, self._split, mistakes if errors else None, breakdown, metrics)
        if breakdown and self.main.name in values and (ends := interval(self.main, breakdown.entries)):
            values.setdefault(self.main.name + INTERVAL, list(ends))
        if errors:
            mistakes.sort(key=lambda one: (one.place[0] or "", one.place[1]) if one.place else ("", 0))
            ranked = predictor.ranked(mistakes) if isinstance(predictor, RanksMistakes) else mistakes
            records = (_mistake(outcome, self._has_rows) for outcome in ranked)
            errors.write_text("".join(json.dumps(r, ensure_ascii=False) + "\n" for r in records), "utf-8")
        files = {"scored_files": self._files} if self._files else {}
        return {"step": self.run.step, **files, **values, **more, **self._overlap(values)}

    def _with_cache_or_dynamic(self, cache: int, dynamic: bool) -> Values:
        """A language model's figure under dynamic evaluation, or else with a neural cache."""
        if not isinstance(predictor := self.evaluator.predictor, GeneratesText):
            aid = "dynamic evaluation" if dynamic else "a cache"
            raise InputError(f"{aid} is for language models, and the task is '{self.run.task.name}'.")
        if dynamic:
            return {
                "dynamic": predictor.with_dynamic_evaluation(
                    self._trained(), self._validation(), self.batches, cache
                )
            }
        return {"cache": predictor.with_cache(cache, self._validation(), self.batches)}

    def _overlap(self, values: Values) -> Values:
        """How much of what was scored the run was trained on, and the figures for the rest."""
        if not (self.data.files_of(self._split) and (self.run.settings.data or self.run.task.default_data)):
            return {}  # A generator repeats itself by chance, and `check` judges whether that explains it.
        unknown: Values = {} if self._is_own else {"trained_on": None}  # Training has compared its own.
        try:
            with warnings.catch_warnings(action="ignore"):  # It has also said what is wrong with its data.
                trained = self._trained()
                unseen = trained.unseen(self.batches)
        except InputError:
            return unknown
        if self._changes(trained):
            return unknown
        if unseen is self.batches:
            return {}
        (unit, size), *_ = self.metrics.among(values, "size")
        if not any(batch.mask.any() for batch in unseen):
            return {"trained_on": size}
        rest = self.evaluator(unseen, self._split)
        figures = {metric.name: value for metric, value in self.metrics.among(rest, "score", "size")}
        return {"trained_on": size - figures[unit.name], "unseen_metrics": figures}

    def _trained(self) -> Dataset:
        """The run's own data, in the layout that it was trained in."""
        settings = self.run.settings
        # Without any validation files, a part of the training files would be held out.
        entries = [*entries_for("train", settings.data), *entries_for("valid", settings.data)]
        return self.run.dataset("train", entries if self.run.task.kind.splits_apart else [])

    def _validation(self) -> Sequence[Any]:
        """The batches of the run's own validation split."""
        if self._split == "valid" and self._is_own:
            return self.batches
        return self.run.dataset("valid", [], self._settings).evaluation_batches("valid")

    def _changes(self, data: Dataset) -> list[tuple[Fingerprint, Fingerprint]]:
        """Then and now, for whatever `data` has read that is not as it was in training."""
        stored = self.run.manifest.data
        return [
            (stored[name], now) for name, now in data.fingerprints.items() if stored.get(name, now) != now
        ]

    def _is_as_trained(self) -> bool:
        """Warns if the split's files no longer hold what they did in training."""
        for then, now in self._changes(self.data):
            if files := self.data.files_of(self._split):
                size = "as many but with other content" if now.size == then.size else now.size
                warnings.warn(
                    f"the {self._split} split ({', '.join(files)}) has changed since training: {then.size} "
                    f"then, {size} now. These figures do not compare with the run's own.",
                    stacklevel=1,
                )
                return False
        return True


def _mistake(outcome: Outcome, is_row: bool) -> dict[str, Any]:
    """A row that was given from Python has a number and no file."""
    file, line = outcome.place or (None, None)
    record = {
        "input": outcome.line,
        "answer": outcome.answer.text,
        "expected": outcome.expected,
        "references": outcome.references if len(outcome.references) > 1 else None,
        "file": None if is_row else file,
        "line": line,
        "score": None if outcome.answer.details else outcome.answer.score,
        **(outcome.answer.details or {}),
        "edit_distance": outcome.edit_distance,
    }
    return {key: value for key, value in record.items() if value is not None}
