"""`register`, which turns an input function into a task."""

import inspect
from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any, TypeVar, get_args

from seqyard.config.schema import Direction
from seqyard.data.splits import Files
from seqyard.errors import InputError
from seqyard.kinds.base import Kind
from seqyard.kinds.metrics import NOT_METRICS
from seqyard.kinds.registry import KINDS
from seqyard.plugin.params import Params, params_schema
from seqyard.plugin.registry import Origin
from seqyard.plugin.task import TASKS, Task

InputFn = TypeVar("InputFn", bound=Callable[..., Any])
MetricFn = Callable[..., float]
OwnMetrics = Mapping[str, MetricFn | tuple[MetricFn, Direction]]


def register(
    name: str,
    *,
    kind: str = "examples",
    params: type[Params] | Mapping[str, Any] | None = None,
    parse: Callable[..., Any] | None = None,
    format: Callable[..., str] | None = None,
    describe: Callable[..., str] | None = None,
    metrics: OwnMetrics | None = None,
    default_data: Callable[..., str | PathLike[str]] | None = None,
    files: Files = "one",
    harder: Callable[..., Mapping[str, Any]] | None = None,
    hold_out: float = 0.0,
    objective: Any = None,
    stateless: bool = False,
) -> Callable[[InputFn], InputFn]:
    """Registers `input_fn(data_sources, params, training)` as the task `name`. See docs/plugins.md.

    Args:
        kind: `examples` if the function gives batches, `pairs` if it yields `(source, target)`
            strings, `stream` if it yields lines of text; or `classify`, `tag` or `forecast`.
        params: the task's parameters, as a mapping of defaults or a subclass of `Params`.
        parse: `(line, params)` -> the features of one example, for `predict`.
        format: `(answer, line, params)` -> the line to write for the class ids in `answer`.
        describe: `(features, params)` -> one example as a line, for the worked examples.
        metrics: name -> `(answer, expected)` -> a number for one example; the mean is reported. To say
            which way is better, give `(function, "highest")` or `(function, "lowest")`.
        default_data: `(params)` -> the folder to read when no `--data` is given.
        files: what a split may consist of: `one` file, `several`, two `parallel` ones, a whole `folder`, or
            `classes`: one file, or a folder with a subfolder for each class.
        harder: `(params)` -> the parameters to change for examples past the trained difficulties.
        hold_out: for batches, the share of the examples to validate on where no file is given for that.
        objective: for batches, `cross_entropy`, `mse`, `mae`, `quantile`, `ctc`, or an `Objective` of your
            own. By default it follows from the shape and type of `y`.
        stateless: for batches, that each follows from its random draws alone, so that a resumed run need not
            make the earlier ones again.
    """
    origin = Origin.of_caller()
    if callable(name):
        raise InputError('register needs the name of the task: write @register("name").')
    if kind not in KINDS.names():
        raise InputError(f"kind should be one of {', '.join(KINDS.names())}; found {kind!r}.")
    if files not in get_args(Files):
        raise InputError(f"files should be one of {', '.join(get_args(Files))}; found {files!r}.")
    if isinstance(hold_out, bool) or not 0 <= hold_out < 1:
        raise InputError(f"hold_out should be a share from 0 to below 1, such as 0.1; found {hold_out!r}.")
    chosen = KINDS.get(kind, "built-in" if origin.is_built_in else None)
    options: dict[str, Any] = {
        "parse": parse,
        "format": format,
        "describe": describe,
        "harder": harder,
        "hold_out": hold_out,
        "objective": objective,
        "stateless": stateless,
    }
    for option, value in (options | {"metrics": metrics}).items():
        if value and option not in chosen.options:
            raise InputError(f"a task of the kind '{kind}' takes no {option}.")
    options |= {"files": files, "default_data": default_data, **_own_metrics(metrics or {}, chosen)}
    schema = params_schema(params, chosen.params)

    def decorate(input_fn: InputFn) -> InputFn:
        try:
            inspect.signature(input_fn).bind("data_sources", "params", "training")
        except TypeError:
            raise InputError(f"the task '{name}' should take (data_sources, params, training).") from None
        summary = (inspect.getdoc(input_fn) or "").partition("\n")[0]
        task = Task(name, summary, origin, origin.source, chosen, input_fn, schema, **options)
        TASKS.add(name, task, origin)
        return input_fn

    return decorate


def _own_metrics(metrics: OwnMetrics, kind: Kind) -> dict[str, Any]:
    """The fields `metrics` and `best_is` of a task."""
    if taken := {*NOT_METRICS, *(metric.name for metric in kind.metrics if not metric.applies)} & set(
        metrics
    ):
        raise InputError(f"Seqyard reports '{min(taken)}' itself; give the task's metric another name.")
    functions, best_is = {}, {}
    for name, given in metrics.items():
        match given:
            case (function, "lowest" | "highest" as direction) if callable(function):
                functions[name], best_is[name] = function, direction
            case function if callable(function):
                functions[name] = function
            case _:
                raise InputError(
                    f"the metric '{name}' should be a function, or a function and which way is better, "
                    f'as in (function, "highest"); found {given!r}.'
                )
    return {"metrics": functions, "best_is": best_is}
