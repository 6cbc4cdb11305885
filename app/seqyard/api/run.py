"""What can be done with a trained run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from seqyard.api.export import export_run
from seqyard.api.pickling import packed, unpacked
from seqyard.config.layers import Overrides
from seqyard.data import frames
from seqyard.data.advice import advice_for_rows
from seqyard.data.chats import messages_of
from seqyard.data.pair_files import joined
from seqyard.data.rows import is_rows, is_table
from seqyard.data.series.answering import answer_series
from seqyard.data.tables.answers import answer_rows, answer_table, read_texts_to_answer, write_records
from seqyard.data.tables.cells import Layout
from seqyard.data.tables.columns import Choice
from seqyard.data.tables.in_memory import CsvLines, InMemory, Rows
from seqyard.data.tables.writers import csv_lines
from seqyard.errors import InputError
from seqyard.kinds.answer_options import explaining_words, finishing, require_options
from seqyard.kinds.predictor import Answer, WorkedExample
from seqyard.kinds.protocols import (
    Explains,
    Forecasts,
    GeneratesText,
    GivesAlternatives,
    LineScore,
    ReadsColumns,
    ReadsSeries,
    Replies,
    can_abstain,
)
from seqyard.notices import Notice, notices_cell
from seqyard.plugin.discovery import as_list
from seqyard.reporting.notebook import run_html
from seqyard.reporting.results import forecast_cells, with_warnings
from seqyard.runs.folder import RunFolder
from seqyard.runs.loaded import LoadedRun
from seqyard.runs.settings import Data
from seqyard.spelling import option, options_for_settings
from seqyard.training.scoring import Scoring

if TYPE_CHECKING:
    from seqyard.export.formats import Export


_RESULTS = ("metrics", "examples", "suggested_model", "stopped_by")
_LARGEST_CACHE = 20_000
_LAYOUT = ("header", "separator", "quoting", "sheet")  # The parameters that say how a table is laid out


class _SourceColumn:
    def input_columns(self) -> Sequence[str]:
        return ("source",)

    def line_of_cells(self, cells: Mapping[str, Sequence[str | None]], joiner: str) -> str:
        return joined(cells["source"], joiner)


class Run(LoadedRun):
    """A trained model with its task. `seqyard.train` and `seqyard.load` make one.

    Beside `path`, `task`, `settings`, `model` and `step`, a run that `train` returns has these.

    Attributes:
        metrics: the best checkpoint's validation metrics.
        examples: a few `(line, answer, expected)` from the validation split.
        suggested_model: a pretrained model to try, where there was little data.
        stopped_by: the name of the callback that ended training early, if one did.
    """

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.metrics: dict[str, Any] = {}
        self.examples: list[WorkedExample] = []
        self.suggested_model: str | None = None
        self.stopped_by: str | None = None

    @property
    def has_alternatives(self) -> bool:
        """Whether `answers` takes `nbest`."""
        return isinstance(self.predictor(), GivesAlternatives)

    @property
    def can_abstain(self) -> bool:
        """Whether it takes `min_probability`."""
        return can_abstain(self.predictor())

    @property
    def explains(self) -> bool:
        """Whether it takes `explain`."""
        return isinstance(self.predictor(), Explains)

    @property
    def generates(self) -> bool:
        """Whether it is a language model, with `generate` and `score`."""
        return isinstance(self.predictor(), GeneratesText)

    @property
    def chats(self) -> bool:
        """Whether it answers lists of messages too, and has `reply`."""
        return isinstance(self.predictor(), Replies)

    @property
    def forecasts(self) -> bool:
        """Whether it answers a table as a whole, with `forecast`."""
        return isinstance(self.predictor(), Forecasts)

    @property
    def reads_series(self) -> bool:
        """Whether its inputs are numeric sequences, of which a table or a `.ts` file holds many."""
        return isinstance(self.preprocessor, ReadsSeries)

    def series(self, given: Data, encoding: str = "utf-8") -> Iterator[Any]:
        """The numeric sequences in a file, its lines, a frame or an array, in the order of their answers.

        Each is a line for `answers`, whose text is its id if it has one.
        """
        source = Path(given).expanduser() if isinstance(given, str | PathLike) else given
        found: Iterator[Any] = self.preprocessor.series_lines(
            source, self.manifest.columns, self._layout(encoding)
        )
        return found

    def predict(
        self,
        lines: Iterable[str],
        batch_size: int = 64,
        *,
        beam: int | None = None,
        min_probability: float | None = None,
    ) -> list[str]:
        """The model's answer to each line. `beam` is for pairs, where 1 is greedy search.

        A frame or a list of rows gets an answer for each row, from the columns that training read. A missing
        text gets a blank answer. For a forecast, the lines are those of a CSV file, and so is the answer.
        """
        require_options(self.predictor(), min_probability)
        if self.forecasts:
            _require_lines(lines, batch_size)
            rows = self._forecast_rows(lines if is_table(lines) else CsvLines(lines))
            return csv_lines(forecast_cells(rows, keeps_notices=False))
        found = self.answers(lines, batch_size, beam=beam, min_probability=min_probability)
        return [answers[0].text for answers in with_warnings(found)]

    def answers(
        self,
        lines: Iterable[str],
        batch_size: int = 64,
        *,
        beam: int | None = None,
        nbest: int = 1,
        min_probability: float | None = None,
        explain: bool = False,
        read_ahead: bool = False,
    ) -> Iterator[list[Answer]]:
        """Up to `nbest` answers to each line, best first, with their scores and notices.

        A label or a span that is less likely than `min_probability` is left out. With `explain`, the best
        answer's `details` have the words that mattered most as `explanation`.

        It reads one batch ahead. For pairs, given a list or `read_ahead`, it reads several and groups
        them by length, which is faster.
        """
        lines = self._as_lines(lines, batch_size)
        if not self.has_alternatives and max(beam or 1, nbest) > 1:
            own = "a chat model" if self.chats else f"'{self.task.name}'"
            raise InputError(
                "beam search is for pairs of texts, and n-best lists for those and for labels; "
                f"{own} is answered greedily."
            )
        width = max(self.settings.decoding.beam, nbest) if beam is None else beam
        predictor = self.predictor(width)
        if not 1 <= nbest <= width:
            raise InputError(f"nbest should be from 1 to the beam's width, {width}; found {nbest}.")
        ahead = predictor.batches_ahead if read_ahead or isinstance(lines, Sequence) else 1
        least = self.settings.decoding.min_probability if min_probability is None else min_probability
        finished = finishing(predictor, least, explain)
        return (finished(*found)[:nbest] for found in predictor.numbered_answers(lines, batch_size, ahead))

    def predict_table(
        self,
        table: Data,
        output: str | PathLike[str] | None = None,
        batch_size: int = 64,
        *,
        column: Choice = None,
        encoding: str = "utf-8",
        beam: int | None = None,
        nbest: int | None = None,
        min_probability: float | None = None,
        explain: bool = False,
        plot: str | PathLike[str] | None = None,
    ) -> Any:
        """The rows of a pandas or polars frame, as a new frame with an `answer` each.

        Given `output`, it writes them to that new file and returns their number, and `table` may be a file.

        It reads the column that was the source in training, unless `column` names another. With `nbest`,
        it adds that many answers and their scores. A forecast gives its own rows instead, and takes `plot`.
        """
        frame, target = frames.as_frame(table), None if output is None else Path(output).expanduser()
        if frame is None and target is None:
            raise InputError(
                f"`table` is a {type(table).__name__}, so give `output`, a file to write. Or give a frame."
            )
        require_options(self.predictor(), min_probability, explain)
        if self.forecasts and target:
            rows = partial(self._forecast_rows, table, encoding, plot)
            return write_records(target, lambda: forecast_cells(rows(), keeps_notices=True))
        if self.forecasts:
            return self.forecast(frame, plot=plot)

        def cells(lines: Iterable[str]) -> Iterator[dict[str, Any]]:
            found = self.answers(
                lines,
                batch_size,
                beam=beam,
                nbest=nbest or 1,
                min_probability=min_probability,
                explain=explain,
                read_ahead=True,
            )
            return (_cells(one, nbest) | notices_cell(one[0].notices) for one in with_warnings(found))

        if self.reads_series:
            if column is not None:
                raise InputError(
                    f"{option('column')} is for texts. This run reads the columns that it was trained on."
                )
            return answer_series(partial(self.series, table, encoding), cells, frame, target)
        source = Path(table).expanduser() if isinstance(table, str | PathLike) else _rows(table)
        options: dict[str, Any] = {
            "columns": self.manifest.columns,
            "roles": self._columns().input_columns(),
            "line_of": self._columns().line_of_cells,
            "column": column,
            "layout": self._layout(encoding) if isinstance(source, Path) else _layout_of_rows(table),
        }
        if target:
            return answer_table(source, target, cells, **options)
        answers = answer_rows(source, cells, **options)[1] if len(frame) else []
        return frames.with_answers(frame, answers)

    def forecast(
        self, recent: Data, *, encoding: str = "utf-8", plot: str | PathLike[str] | None = None
    ) -> Any:
        """The rows that come after `recent`: a frame for a frame, and dicts for a path or a list of rows.

        `plot` is a PNG, SVG or PDF file in which to draw the first series.
        """
        rows, frame = self._forecast_rows(recent, encoding, plot), frames.as_frame(recent)
        return rows if frame is None else frames.continuing(frame, list(map(_with_notices_as_text, rows)))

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
        _require_sampling(tokens, 0, temperature, top_p, seed)
        return self._language_model().generate(prompt, tokens, temperature, top_p, seed)

    def reply(
        self,
        messages: str | Sequence[Mapping[str, Any]],
        *,
        tokens: int | None = None,
        temperature: float = 0.0,
        top_p: float = 1.0,
        seed: int | None = None,
        stop: str | Sequence[str] = (),
    ) -> Iterable[str]:
        """A chat model's next message, in pieces as it is written. A text stands for one user's message.

        It ends by itself, after `tokens`, or before a text of `stop`. A temperature of 0 is greedy.
        """
        if not isinstance(predictor := self.predictor(), Replies):
            raise InputError(f"this run is no chat model: its task is '{self.task.name}'. Use predict.")
        _require_sampling(1 if tokens is None else tokens, 1, temperature, top_p, seed)
        try:
            chat = messages_of(
                [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
            )
        except ValueError as error:
            raise InputError(f"{error}.") from None
        stops = list(filter(None, [stop] if isinstance(stop, str) else stop))
        return predictor.reply(chat, tokens, temperature, top_p, seed, stops)

    def score(self, lines: Iterable[str], batch_size: int = 16) -> list[float]:
        """A language model's natural log-probability of each line, its end included."""
        return [found.log_probability for found in self.line_scores(lines, batch_size)]

    def line_scores(self, lines: Iterable[str], batch_size: int = 16) -> Iterator[LineScore]:
        """`score`, with each line's counts of tokens. It reads one batch ahead."""
        return self._language_model().score(self._as_lines(lines, batch_size), batch_size)

    def evaluate(
        self,
        split: str = "valid",
        *,
        data: Data = (),
        overrides: Overrides = (),
        errors: str | PathLike[str] | None = None,
        cache: int = 0,
        interval: bool = True,
        dynamic: bool = False,
        precision: float | None = None,
        min_probability: float | None = None,
    ) -> dict[str, Any]:
        """The metrics on `valid` or `test`.

        Args:
            data: files or rows to use in place of the run's own. If those have changed since training, there
                is a warning, and the result has `data_changed`.
            overrides: changes to `params`, `training` and `decoding`, such as longer examples.
            errors: a new file for each wrong example, as JSON Lines.
            cache: for a language model, also report `cache`, the perplexity with a neural cache of this
                many tokens. Its two settings are fitted on the run's own validation split.
            interval: whether to report `NAME_interval`, the main metric's 95% interval.
            dynamic: for a language model, also report `dynamic`, the perplexity as it goes on learning from
                what it has scored, with the `cache` if there is one. The run itself is not changed.
            precision: for labels and spans, the precision for which `abstaining` gives a threshold.
            min_probability: a threshold whose figures `abstaining` gives too.
        """
        if errors and (Path(errors).exists() or not Path(errors).parent.is_dir()):
            raise InputError(f"the wrong examples need a new file in an existing folder; found {errors}.")
        if not 0 <= cache <= _LARGEST_CACHE:
            raise InputError(f"the cache should hold from 0 to {_LARGEST_CACHE:,} tokens; found {cache}.")
        if precision is not None and not 0 < precision < 1:
            raise InputError(f"the precision should be between 0 and 1, such as 0.95; found {precision}.")
        require_options(self.predictor(), precision if min_probability is None else min_probability)
        scoring = Scoring(self, split, data, overrides)
        return scoring.report(
            Path(errors) if errors else None, cache, interval, dynamic, precision, min_probability
        )

    def export(
        self,
        folder: str | PathLike[str],
        format: Literal["savedmodel", "onnx", "transformers"] = "savedmodel",
        *,
        quantize: Literal["int8"] | None = None,
        data: Data = (),
    ) -> "Export":
        """Writes a new version into `folder/1`, or else its next free number.

        Args:
            format: a SavedModel with a `.keras` file; ONNX, which `seqyard.load` opens with no TensorFlow; or
                `transformers`, for a pretrained model, which is written into `folder` itself.
            quantize: for ONNX, `int8` makes it about a quarter of the size.
            data: for ONNX, files or rows to check it on, in place of the run's validation split.

        Raises:
            CheckFailed: the export does not answer as the run does, so none was written.
        """
        return export_run(self, folder, format, quantize, data)

    def _forecast_rows(
        self, recent: Data, encoding: str = "utf-8", plot: str | PathLike[str] | None = None
    ) -> list[dict[str, Any]]:
        if not isinstance(predictor := self.predictor(), Forecasts):
            raise InputError(f"this run makes no forecasts: its task is '{self.task.name}'. Use predict.")
        with options_for_settings({"params.encoding": "encoding"}):
            found = predictor.forecast(_recent_table(recent), encoding)
        if plot:
            from seqyard.reporting.forecasts import picture_path, save_forecasts

            save_forecasts(picture_path(Path(plot).expanduser()), found.plots)
        return found.rows

    def _as_lines(self, given: Any, batch_size: int) -> Iterable[str]:
        _require_lines(given, batch_size)
        if self.reads_series and not hasattr(given, "is_waiting"):  # The command has read those already.
            return self.series(given) if isinstance(given, Iterator) else list(self.series(given))
        if not is_table(given):
            return cast(Iterable[str], given)
        if not len(given):
            return []
        data = self._columns()
        columns, roles = self.manifest.columns, data.input_columns()
        with advice_for_rows():
            layout = _layout_of_rows(given)
            return read_texts_to_answer(_rows(given), layout, None, columns, roles, data.line_of_cells)[0]

    def _columns(self) -> ReadsColumns:
        own = self.preprocessor
        return own if isinstance(own, ReadsColumns) else _SourceColumn()

    def _language_model(self) -> GeneratesText:
        if not isinstance(predictor := self.predictor(), GeneratesText):
            raise InputError(f"this run is no language model: its task is '{self.task.name}'. Use predict.")
        return predictor

    def _layout(self, encoding: str) -> Layout:
        params = self.preprocessor.params
        own: dict[str, Any] = {
            key: getattr(params, key, None) for key in _LAYOUT if key in self.settings.params
        }
        return Layout(encoding=encoding, **own)

    def __repr__(self) -> str:
        return f"<Run of {self.settings.task} at step {self.step} in {self.path}>"

    def _repr_html_(self) -> str:
        title = f"{'Export' if self.is_export else 'Run'} of {self.settings.task}"
        size = "" if self.is_export else f", with {self.model.count_params():,} weights"
        facts = {"model": f"{self.settings.pretrained or self.settings.model['name']}{size}"}
        facts |= {"step": f"{self.step:,}", "folder": str(self.path)}
        logged = (one for one in RunFolder(self.path).records() if one["split"] == "valid")
        values = self.metrics or next((one for one in logged if one["step"] == self.step), {})
        return run_html(title, facts, self.task.kind.metrics_for(self.task), values, self.examples)

    def __reduce__(self) -> tuple[Any, ...]:
        results = {name: getattr(self, name) for name in _RESULTS}
        return unpacked, (type(self), packed(self)), results


def _with_notices_as_text(row: dict[str, Any]) -> dict[str, Any]:
    return row | notices_cell(Notice(**notice) for notice in row.get("notices", ()))


def _rows(given: Any) -> Rows:
    return Rows(given if (frame := frames.as_frame(given)) is None else frames.readable(frame))


def _layout_of_rows(given: Any) -> Layout:
    """Each row of a frame gets an answer, even where the first looks like a header."""
    frame = frames.as_frame(given)
    is_unnamed = frame is not None and list(frame.columns) == list(range(len(frame.columns)))
    return Layout(header=False) if is_unnamed else Layout()


def _recent_table(recent: Data) -> list[str] | InMemory:
    if isinstance(recent, InMemory):
        return recent
    if (frame := frames.as_frame(recent)) is not None:
        return _rows(frames.index_as_columns(frame)[0])
    recent = list(recent) if isinstance(recent, Iterator) else recent
    return Rows(recent) if is_rows(recent) else [str(Path(path).expanduser()) for path in as_list(recent)]


def _cells(answers: Sequence[Answer], nbest: int | None) -> dict[str, Any]:
    """`answer`, or for an n-best list `answer`, `score`, `answer_2`, `score_2`, ..."""
    words = explaining_words(answers[0])
    explanation = {} if words is None else {"explanation": words}
    if nbest is None:
        return {"answer": answers[0].text, **(answers[0].details or {}), **explanation}
    cells: dict[str, Any] = {}
    for rank, answer in zip_longest(range(1, nbest + 1), answers):
        suffix = f"_{rank}" if rank > 1 else ""
        cells |= {f"answer{suffix}": answer and answer.text, f"score{suffix}": answer and answer.score}
    return cells | explanation


def _require_lines(lines: Iterable[str], batch_size: int) -> None:
    if isinstance(lines, str):
        raise InputError(f"wanted a list of lines; for one line, write [{lines[:40]!r}].")
    if isinstance(lines, PathLike | Mapping | bytes):
        raise InputError(
            f"wanted a list of lines, a list of rows or a frame; found a {type(lines).__name__}. For a file, "
            "use predict_table or seqyard.read_lines."
        )
    if batch_size < 1:
        raise InputError(f"the batch size should be positive; found {batch_size}.")


def _require_sampling(tokens: int, fewest: int, temperature: float, top_p: float, seed: int | None) -> None:
    for name, wanted, value, ok in (
        ("tokens", f"at least {fewest}", tokens, tokens >= fewest),
        ("temperature", "finite and at least 0", temperature, 0 <= temperature < float("inf")),
        ("top_p", "above 0 and at most 1", top_p, 0 < top_p <= 1),
        ("seed", "at least 0", seed, seed is None or seed >= 0),
    ):
        if not ok:
            raise InputError(f"{name} should be {wanted}; found {value}.")
