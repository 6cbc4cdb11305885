"""`seqyard.load`, and what can be done with a trained run."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqyard.api.settings import changed
from seqyard.config.layers import Layer, Overrides, override_layer
from seqyard.config.schema import Settings
from seqyard.data.splits import entries_for, sources_to_score
from seqyard.errors import InputError
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.predictor import Answer, Predictor, WorkedExample
from seqyard.kinds.registry import open_task
from seqyard.kinds.stream.dataset import StreamDataset
from seqyard.plugin.discovery import Paths, as_list, discover
from seqyard.plugin.task import TASKS, Task
from seqyard.runs.checkpoints import Checkpoints, Which
from seqyard.runs.folder import RunFolder
from seqyard.startup import load_engine
from seqyard.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from seqyard.export.saved_model import Export
    from seqyard.kinds.stream.predictor import LanguageModel, LineScore
    from seqyard.models.base import SequenceModel


_BATCHES_AHEAD = 32
_LARGEST_CACHE = 20_000


class Run:
    """A trained model with its task. `seqyard.train` and `seqyard.load` make one.

    Attributes:
        path: the run folder.
        settings: the resolved settings.
        model: the Keras model, holding the checkpoint of `step`.
        metrics: from `train` only, the best checkpoint's validation metrics.
        examples: from `train` only, a few `(line, answer, expected)` from the validation split.
    """

    def __init__(
        self,
        folder: RunFolder,
        task: Task,
        settings: Settings,
        model: "SequenceModel",
        tokenizers: Mapping[str, Tokenizer],
        checkpoint: Which | int,
    ) -> None:
        """A number for `checkpoint` is the step whose weights `model` already holds."""
        self.path = folder.path
        self.settings = settings
        self.model = model
        self.step = (
            checkpoint
            if isinstance(checkpoint, int)
            else Checkpoints(folder.checkpoints).load_weights(model, checkpoint)
        )
        self.metrics: dict[str, Any] = {}
        self.examples: list[WorkedExample] = []
        self._task = task
        self._tokenizers = tokenizers
        self._predictors: dict[int, Predictor] = {}  # By the width of the beam

    def predict(self, lines: Iterable[str], batch_size: int = 64, *, beam: int | None = None) -> list[str]:
        """The model's answer to each line. `beam` is for pairs, where 1 is greedy search."""
        return [answers[0].text for answers in self.answers(lines, batch_size, beam=beam)]

    def answers(
        self,
        lines: Iterable[str],
        batch_size: int = 64,
        *,
        beam: int | None = None,
        nbest: int = 1,
        read_ahead: bool = False,
    ) -> Iterator[list[Answer]]:
        """Up to `nbest` answers to each line, best first, with their scores.

        It reads one batch ahead. For pairs, given a list or `read_ahead`, it reads several and groups
        them by length, which is faster.
        """
        _require_lines(lines, batch_size)
        if self._task.kind != "pairs" and max(beam or 1, nbest) > 1:
            raise InputError(f"beam search is for pairs of texts; '{self._task.name}' is answered greedily.")
        width = max(self.settings.decoding.beam, nbest) if beam is None else beam
        decoding = changed(self.settings, {"decoding.beam": width}).decoding
        if not 1 <= nbest <= width:
            raise InputError(f"nbest should be from 1 to the beam's width, {width}; found {nbest}.")
        if width not in self._predictors:
            from seqyard.kinds.predictors import predictor_for

            self._predictors[width] = predictor_for(self.model, self._data, decoding)
        ahead = (
            _BATCHES_AHEAD
            if self._task.kind == "pairs" and (read_ahead or isinstance(lines, Sequence))
            else 1
        )
        return (found[:nbest] for found in self._predictors[width].predict(lines, batch_size, ahead))

    def generate(
        self,
        prompt: str = "",
        *,
        tokens: int = 200,
        temperature: float = 1.0,
        top_p: float = 1.0,
        seed: int | None = None,
    ) -> str:
        """A language model's continuation of `prompt`, with the prompt. A temperature of 0 is greedy."""
        for name, wanted, value, ok in (
            ("tokens", "at least 0", tokens, tokens >= 0),
            ("temperature", "finite and at least 0", temperature, 0 <= temperature < float("inf")),
            ("top_p", "above 0 and at most 1", top_p, 0 < top_p <= 1),
            ("seed", "at least 0", seed, seed is None or seed >= 0),
        ):
            if not ok:
                raise InputError(f"{name} should be {wanted}; found {value}.")
        return self._language_model.generate(prompt, tokens, temperature, top_p, seed)

    def score(self, lines: Iterable[str], batch_size: int = 16) -> list[float]:
        """A language model's natural log-probability of each line, its end included."""
        return [found.log_probability for found in self.line_scores(lines, batch_size)]

    def line_scores(self, lines: Iterable[str], batch_size: int = 16) -> Iterator["LineScore"]:
        """`score`, with each line's counts of tokens. It reads one batch ahead."""
        _require_lines(lines, batch_size)
        return self._language_model.score(lines, batch_size)

    def evaluate(
        self,
        split: str = "valid",
        *,
        data: Paths = (),
        overrides: Overrides = (),
        errors: str | PathLike[str] | None = None,
        cache: int = 0,
    ) -> dict[str, Any]:
        """The metrics on `valid` or `test`.

        Args:
            data: files to use in place of the run's own.
            overrides: changes to `params`, `training` and `decoding`, such as longer examples.
            errors: a new file for each wrong example, as JSON Lines.
            cache: for a language model, also report `cache`, the perplexity with a neural cache of this
                many tokens. Its two settings are fitted on the run's own validation split.
        """
        from seqyard.kinds.stream.neural_cache import NeuralCache
        from seqyard.training.evaluation import Evaluator

        if split not in ("valid", "test"):
            raise InputError(f"the split should be 'valid' or 'test'; found {split!r}.")
        if errors and self._task.kind == "stream":
            raise InputError("a language model has no wrong examples to write; `score` rates single lines.")
        if errors and (Path(errors).exists() or not Path(errors).parent.is_dir()):
            raise InputError(f"the wrong examples need a new file in an existing folder; found {errors}.")
        if cache and self._task.kind != "stream":
            raise InputError(f"a cache is for language models, and the task is '{self._task.name}'.")
        if not 0 <= cache <= _LARGEST_CACHE:
            raise InputError(f"the cache should hold from 0 to {_LARGEST_CACHE:,} tokens; found {cache}.")
        settings = changed(self.settings, changes := override_layer(overrides))
        if _names_precision(changes):
            raise InputError("training.precision is built into the model; give it to `seqyard.load`.")
        task_data = self._data_to_score(split, data, settings)
        batches = task_data.evaluation_batches(split)
        totals = Evaluator(self.model, task_data, settings)(batches, split, bool(errors))
        metrics = {"step": self.step, **totals.metrics()}
        if cache:
            is_own = split == "valid" and not data
            own = (
                batches if is_own else self._data_to_score("valid", (), settings).evaluation_batches("valid")
            )
            metrics["cache"] = NeuralCache(self.model, cache).report(own, batches)
        if errors:
            records = (
                dict(zip(("input", "answer", "expected"), wrong, strict=True)) for wrong in totals.mistakes
            )
            Path(errors).write_text(
                "".join(json.dumps(r, ensure_ascii=False) + "\n" for r in records), "utf-8"
            )
        return metrics

    def export(self, folder: str | PathLike[str]) -> "Export":
        """Writes a SavedModel and a `.keras` file into `folder/1`, or else its next free number."""
        from seqyard.backend import ON_TENSORFLOW

        if not ON_TENSORFLOW:
            raise InputError("a SavedModel needs KERAS_BACKEND=tensorflow, which opens this run as it is.")
        from seqyard.export.saved_model import export
        from seqyard.models.registry import build_model

        model = self.model
        if model.product_dtype != "float32":  # Most CPUs are very slow in 16 bits.
            model = build_model(self.settings.model, model.shapes)
            model.set_weights(self.model.get_weights())
        return export(model, self._data, self.settings.decoding, Path(folder).expanduser())

    def _data_to_score(self, split: str, data: Paths, settings: Settings) -> Dataset:
        entries = as_list(data) or entries_for(split, settings.data) or settings.data
        sources = sources_to_score(split, list(entries), self._task.files)
        return open_task(self._task, settings, sources, self._tokenizers)

    @cached_property
    def _data(self) -> Dataset:
        return open_task(self._task, self.settings, {}, self._tokenizers)

    @cached_property
    def _language_model(self) -> "LanguageModel":
        from seqyard.kinds.stream.predictor import LanguageModel

        if not isinstance(self._data, StreamDataset):
            raise InputError(
                f"{self.path} is no language model: its task is '{self._task.name}'. Use predict."
            )
        return LanguageModel(self.model, self._data)

    def __repr__(self) -> str:
        return f"<Run of {self.settings.task} at step {self.step} in {self.path}>"


def _names_precision(changes: Layer) -> bool:
    return "precision" in (changes.get("training") or {})


def _require_lines(lines: Iterable[str], batch_size: int) -> None:
    if isinstance(lines, str):
        raise InputError(f"wanted a list of lines; for one line, write [{lines[:40]!r}].")
    if batch_size < 1:
        raise InputError(f"the batch size should be positive; found {batch_size}.")


def load(
    run: str | PathLike[str], *, plugins: Paths = (), checkpoint: Which = "best", overrides: Overrides = ()
) -> Run:
    """Opens a run folder with its `best` or `latest` checkpoint.

    The folder holds no code: a task or model of your own must be found as it was for training.
    `overrides` changes `params`, `training` or `decoding` for this `Run` alone. The model computes in
    float32 unless they name `training.precision`.
    """
    folder = RunFolder(Path(run).expanduser())
    settings, shapes, tokenizers = folder.read()
    changes = override_layer(overrides)
    settings = changed(settings, changes)
    discover(plugins)
    task = TASKS.get(settings.task)
    folder.require_task(task)
    load_engine()
    from seqyard.models.registry import build_model

    model = build_model(
        settings.model,
        shapes,
        precision=settings.training.precision if _names_precision(changes) else "float32",
    )
    return Run(folder, task, settings, model, tokenizers, checkpoint)
