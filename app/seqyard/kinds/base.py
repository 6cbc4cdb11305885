"""What Seqyard asks of a kind of task. Nothing outside a kind's own package asks which kind a task is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from seqyard.config.schema import DecodingSettings
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.graphs import Graph
from seqyard.kinds.metrics import EXAMPLES, LOSS, Metric, MetricSet, Results
from seqyard.kinds.predictor import LONGEST_LINE, Predictor
from seqyard.kinds.preprocessor import Preprocessor
from seqyard.plugin.params import Params
from seqyard.plugin.task import Task

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel
    from seqyard.objectives.base import Objective


class FineTuning(NamedTuple):
    """How a kind starts from a pretrained model of one architecture."""

    example: str  # A small checkpoint of that architecture
    # From the `model` section, the settings that take the place of the kind's defaults and the task's recipe.
    defaults: Callable[[Mapping[str, Any]], dict[str, Any]]


def _answers_as_text(results: Results) -> Iterable[tuple[str, str]]:
    return ((outcome.answer.text, outcome.expected) for outcome in results.outcomes)


def _wrong_descriptions(data: Any, batch: Any) -> Iterable[tuple[str, str]]:
    return wrong_texts([data.preprocessor.describe(batch.row(at))[1] for at in range(len(batch))])


class AnswerFormat(NamedTuple):
    """How a task's own metrics are given answers: by default, as text.

    Attributes:
        pairs: each example's `(answer, expected)` in a batch's results.
        wrong_pairs: from a dataset and a batch, some `(wrong answer, expected)`, which show which way a
            metric is better.
    """

    pairs: Callable[[Results], Iterable[tuple[Any, Any]]] = _answers_as_text
    wrong_pairs: Callable[[Any, Any], Iterable[tuple[Any, Any]]] = _wrong_descriptions


class Kind(ABC):
    """All that differs between shapes of task.

    Making one loads no engine, so that listing tasks and reading data stay quick. The methods that need
    Keras import it when they are called.

    Attributes:
        name: what `register(kind=...)` and a model's `kinds` call it.
        dataset: the class that turns what a plugin gives into batches.
        preprocessor: the class that holds what was fitted on the data. With none, the dataset does that.
        model: the name of its default model.
        metrics: what evaluation reports. The first chooses the best checkpoint.
        answers: how a task's own metrics are given them.
        params: the class that its tasks' parameters extend.
        defaults: the settings that suit it. A task's recipe goes over them.
        options: those of `register`'s keywords, from `parse` to `objective`, that not every kind takes.
        longest_line: the most characters that `predict` takes in a line.
        splits_apart: whether a split can be scored without the files of the others.
        any_length: whether its batches have so many lengths that one graph should serve them all.
        fine_tuning: what `--pretrained` changes, for each architecture that the kind takes.
        searched: the ranges that a sweep tries by default, beside the learning rate and the model's width.
        commands: what to suggest after training, with `{run}` and an example's `{line}`.
    """

    name: ClassVar[str]
    dataset: ClassVar[type[Dataset]]
    preprocessor: ClassVar[type[Preprocessor] | None] = None
    model: ClassVar[str]
    answers: ClassVar[AnswerFormat] = AnswerFormat()
    metrics: ClassVar[Sequence[Metric]] = ()
    params: ClassVar[type[Params]] = Params
    defaults: ClassVar[Mapping[str, Any]] = {}
    options: ClassVar[Sequence[str]] = ("metrics",)
    longest_line: ClassVar[int] = LONGEST_LINE
    splits_apart: ClassVar[bool] = True
    any_length: ClassVar[bool] = False
    fine_tuning: ClassVar[Mapping[str, FineTuning]] = {}
    searched: ClassVar[Mapping[str, str]] = {"optimizer.weight_decay": "0.0..0.3"}
    commands: ClassVar[Sequence[str]] = ("echo {line} | seqyard predict {run}",)

    def objective(self, data: Any) -> "Objective":
        """What training minimises: by default, the cross-entropy of class ids."""
        from seqyard.objectives.cross_entropy import CrossEntropy

        return CrossEntropy(data.training.label_smoothing)

    @abstractmethod
    def predictor(self, model: "SequenceModel", data: Any, decoding: DecodingSettings) -> Predictor:
        """What answers lines of text. `data` is the dataset's `preprocessor`."""

    def graphs(self, model: "SequenceModel", data: Any) -> Sequence[Graph]:
        """The functions of tensors that its predictor calls. With none, it has no ONNX export."""
        return ()

    def best_metric(self, data: Any) -> str:
        """What chooses the best checkpoint if the settings do not say. `data` has been prepared."""
        return next(iter(self.metrics_for(data.task, data))).name

    def metrics_for(self, task: Task, data: Any = None) -> MetricSet:
        """The kind's metrics and the task's own, and always the loss and a count.

        Given `data`, it leaves out those that do not apply to it.
        """
        kept = [
            metric
            for metric in self.metrics
            if metric.name not in task.metrics
            and not (metric.baseline and metric.baseline.of in task.metrics)
            and (data is None or metric.applies is None or metric.applies(data))
        ]
        own = [
            Metric(name, partial(self._own_totals, function), best=task.best_is.get(name))
            for name, function in task.metrics.items()
        ]
        loss = [] if any(metric.name == LOSS.name for metric in self.metrics) else [LOSS]
        count = [] if any(metric.role == "size" for metric in self.metrics) else [EXAMPLES]
        return MetricSet([*kept[:1], *own, *kept[1:], *loss, *count])

    def _own_totals(self, function: Callable[..., float], results: Results) -> list[tuple[float, int]]:
        return [(float(function(*pair)), 1) for pair in self.answers.pairs(results)]


def wrong_texts(texts: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each of `texts` with three wrong answers to it: another text, one too short and one too long."""
    for other, text in pairwise(texts):
        yield from ((wrong, text) for wrong in (other, text[: len(text) // 2], f"{text} {other}"))
