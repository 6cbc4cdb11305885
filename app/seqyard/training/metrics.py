"""A split's metrics, for each kind of task. Totals are summed over all of it and divided once."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import chain
from statistics import fmean
from typing import Any

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.kinds.examples.dataset import ExampleDataset
from seqyard.kinds.pairs.corpus import PairBatch
from seqyard.kinds.pairs.dataset import PairDataset
from seqyard.kinds.pairs.predictor import PairPredictor
from seqyard.kinds.predictor import WorkedExample
from seqyard.training.progress import Metrics as Metrics


class TokenTotals:
    """Attributes:
    mistakes: the examples that the model got wrong, where they were asked for.
    """

    def __init__(self) -> None:
        self._sums: dict[str, float] = defaultdict(float)
        self._measures: dict[str, dict[Any, list[float]]] = defaultdict(lambda: defaultdict(list))
        self.mistakes: list[WorkedExample] = []

    def add(self, batch: Any, losses: Array, answers: Array) -> None:
        """`losses` is mask * cross-entropy, and `answers` the chosen ids, both `[B, T, K]`."""
        scored = batch.mask > 0
        self._count(loss=losses, weight=batch.mask, tokens=scored, wrong=scored & (answers != batch.labels))

    def add_measures(self, batch: Batch, measures: Mapping[str, Array]) -> None:
        """`measures` holds a model's own figures, `[B]` each."""
        for row in np.flatnonzero(batch.mask.any(axis=(1, 2))) if measures else []:
            level = None if batch.difficulty is None else float(batch.difficulty[row])
            for name, values in measures.items():
                self._measures[name][level].append(float(values[row]))

    def _measured(self) -> Metrics:
        metrics: Metrics = {}
        for name, levels in self._measures.items():
            metrics[name] = fmean(chain(*levels.values()))
            if None not in levels:
                metrics[f"{name}_by_difficulty"] = {f"{k:.10g}": fmean(levels[k]) for k in sorted(levels)}
        return metrics

    def metrics(self) -> Metrics:
        sums = self._sums
        accuracy = 1 - sums["wrong"] / sums["tokens"]
        return {
            "token_accuracy": accuracy,
            "loss": sums["loss"] / sums["weight"],
            **self._measured(),
            "tokens": int(sums["tokens"]),
        }

    def _count(self, **parts: Any) -> None:
        for name, part in parts.items():
            self._sums[name] += float(np.sum(part, dtype=np.float64))


class StreamTotals(TokenTotals):
    def metrics(self) -> Metrics:
        metrics = super().metrics()
        return {"perplexity": math.exp(min(metrics["loss"], 700)), **metrics}


class ExampleTotals(TokenTotals):
    def __init__(self, data: ExampleDataset, keep_mistakes: bool) -> None:
        super().__init__()
        self._data = data
        self._keep_mistakes = keep_mistakes
        self._own: dict[str, float] = defaultdict(float)
        self._seen: Counter[float] = Counter()
        self._missed: Counter[float] = Counter()

    def add(self, batch: Batch, losses: Array, answers: Array) -> None:
        super().add(batch, losses, answers)
        scored = batch.mask > 0
        counted, missed = (
            scored.any(axis=(1, 2)),
            (scored & (answers != batch.labels)).any(axis=(1, 2)),
        )  # [B]
        self._count(rows=counted, missed=missed)
        if batch.difficulty is not None:
            self._seen.update(batch.difficulty[counted].tolist())
            self._missed.update(batch.difficulty[missed].tolist())
        for name, metric in self._data.task.metrics.items():
            for row in np.flatnonzero(counted).tolist():
                self._own[name] += float(metric(batch.answer(answers, row), batch.answer(batch.labels, row)))
        for row in np.flatnonzero(missed).tolist() if self._keep_mistakes else []:
            line = self._data.describe(batch.rows(slice(row, row + 1)))
            written = (
                self._data.worked_answer(batch.answer(ids, row), line) for ids in (answers, batch.labels)
            )
            self.mistakes.append(WorkedExample(line, *written))

    def metrics(self) -> Metrics:
        rows = self._sums["rows"]
        metrics = {
            "sequence_error": self._sums["missed"] / rows,
            **{name: total / rows for name, total in self._own.items()},
            **super().metrics(),
            "examples": int(rows),
        }
        if self._seen:
            by_level = sorted(self._seen.items())
            metrics["by_difficulty"] = {
                f"{level:.10g}": self._missed[level] / seen for level, seen in by_level
            }
        return metrics


class PairTotals(TokenTotals):
    """Compares the text that the search writes with the target. Only the loss and the token accuracy
    are measured with the true earlier tokens fed in."""

    def __init__(self, data: PairDataset, predictor: PairPredictor) -> None:
        super().__init__()
        self._data = data
        self._predictor = predictor
        self._results: list[WorkedExample] = []

    def add(self, batch: PairBatch, losses: Array, answers: Array) -> None:
        super().add(batch, losses, answers)
        for (source, target), (best, *_) in zip(batch.pairs, self._predictor.search(batch), strict=True):
            self._results.append(result := WorkedExample(source, best.text, self._predictor.expected(target)))
            self._count(cut=best.cut)
            if result.answer != result.expected:
                self.mistakes.append(result)

    def metrics(self) -> Metrics:
        import sacrebleu
        from rapidfuzz.distance import Levenshtein

        _, answers, targets = map(list, zip(*self._results, strict=True))
        splitter = self._data.tokenizers["target"].splitter
        symbols = str.split if splitter.subwords else splitter.split
        edits = sum(
            Levenshtein.distance(symbols(wrong.answer), symbols(wrong.expected)) for wrong in self.mistakes
        )
        bleu = sacrebleu.BLEU(tokenize=self._data.params.bleu_tokenizer, force=True)
        return {
            "sequence_error": len(self.mistakes) / len(targets),
            "symbol_error": edits / max(1, sum(len(symbols(target)) for target in targets)),
            "bleu": bleu.corpus_score(answers, [targets]).score,
            "chrf": sacrebleu.CHRF().corpus_score(answers, [targets]).score,
            **{
                name: sum(map(own, answers, targets)) / len(targets)
                for name, own in self._data.task.metrics.items()
            },
            **super().metrics(),
            "examples": len(targets),
            "reached_limit": int(self._sums["cut"]),
        }
