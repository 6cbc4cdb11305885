"""`register`, which turns an input function into a task."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, Literal, TypeVar, get_args

from seqyard.config.schema import validate
from seqyard.data.splits import Files
from seqyard.errors import InputError
from seqyard.plugin.params import PairParams, Params, StreamParams, params_schema
from seqyard.plugin.registry import Origin, Registry

Kind = Literal["examples", "pairs", "stream"]
InputFn = TypeVar("InputFn", bound=Callable[..., Any])

_BASE_PARAMS: dict[str, type[Params]] = {"examples": Params, "pairs": PairParams, "stream": StreamParams}
_OWN_METRICS = {
    *("step", "best_step", "run", "split", "loss", "sequence_error", "token_accuracy"),
    *("perplexity", "tokens", "examples", "by_difficulty", "bleu", "chrf", "symbol_error", "reached_limit"),
}


@dataclass(frozen=True)
class Task:
    name: str
    summary: str
    origin: Origin
    kind: Kind
    input_fn: Callable[..., Any]
    params: type[Params]
    parse: Callable[..., Any] | None
    format: Callable[..., str] | None
    describe: Callable[..., str] | None
    metrics: Mapping[str, Callable[..., float]]
    default_data: Callable[..., str | PathLike[str]] | None
    files: Files
    harder: Callable[..., Mapping[str, Any]] | None = None
    replaceable: bool = False

    def make_params(self, values: Mapping[str, Any], batch_size: int) -> Params:
        if "batch_size" in values:
            raise InputError("unknown setting 'params.batch_size'. Did you mean 'training.batch_size'?")
        return validate(self.params, values, "params").with_batch_size(batch_size)


TASKS: Registry[Task] = Registry("task")


def register(
    name: str,
    *,
    kind: Kind = "examples",
    params: type[Params] | Mapping[str, Any] | None = None,
    parse: Callable[..., Any] | None = None,
    format: Callable[..., str] | None = None,
    describe: Callable[..., str] | None = None,
    metrics: Mapping[str, Callable[..., float]] | None = None,
    default_data: Callable[..., str | PathLike[str]] | None = None,
    files: Files = "one",
    harder: Callable[..., Mapping[str, Any]] | None = None,
    replaceable: bool = False,
) -> Callable[[InputFn], InputFn]:
    """Registers `input_fn(data_sources, params, training)` as the task `name`. See docs/plugins.md.

    Args:
        kind: `examples` if the function gives batches, `pairs` if it yields `(source, target)`
            strings, `stream` if it yields lines of text.
        params: the task's parameters, as a mapping of defaults or a subclass of `Params`.
        parse: `(line, params)` -> the features of one example, for `predict`.
        format: `(answer, line, params)` -> the line to write for the class ids in `answer`.
        describe: `(features, params)` -> one example as a line, for the worked examples.
        metrics: name -> `(answer, expected)` -> a number for one example; the mean is reported.
        default_data: `(params)` -> the folder to read when no `--data` is given.
        files: what a split may consist of: `one` file, `several`, or a whole `folder`.
        harder: `(params)` -> the parameters to change for examples past the trained difficulties.
        replaceable: whether another plugin may take this name.
    """
    origin = Origin.of_caller()
    if callable(name):
        raise InputError('register needs the name of the task: write @register("name").')
    if kind not in _BASE_PARAMS:
        raise InputError(f"kind should be one of {', '.join(_BASE_PARAMS)}; found {kind!r}.")
    if kind != "examples" and (parse or format or describe or harder):
        raise InputError(f"a task of the kind '{kind}' takes no parse, format or describe, and no harder.")
    if kind == "stream" and metrics:
        raise InputError("a stream has no examples to score, so it takes no metrics.")
    if files not in get_args(Files):
        raise InputError(f"files should be one of {', '.join(get_args(Files))}; found {files!r}.")
    if taken := _OWN_METRICS & set(metrics or ()):
        raise InputError(f"Seqyard reports '{min(taken)}' itself; give the task's metric another name.")
    schema = params_schema(params, _BASE_PARAMS[kind])

    def decorate(input_fn: InputFn) -> InputFn:
        try:
            inspect.signature(input_fn).bind("data_sources", "params", "training")
        except TypeError:
            raise InputError(f"the task '{name}' should take (data_sources, params, training).") from None
        summary = (inspect.getdoc(input_fn) or "").partition("\n")[0]
        task = Task(
            name,
            summary,
            origin,
            kind,
            input_fn,
            schema,
            parse,
            format,
            describe,
            metrics or {},
            default_data,
            files,
            harder,
            replaceable,
        )
        TASKS.add(name, task, origin, replaceable)
        return input_fn

    return decorate
