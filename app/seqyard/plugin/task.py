"""A registered task, and the table of them. `seqyard.register` makes one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from seqyard.config.schema import Direction
from seqyard.config.validation import validate
from seqyard.data.splits import Files
from seqyard.errors import InputError
from seqyard.plugin.params import Params
from seqyard.plugin.registry import Origin, Registry, Source


@dataclass(frozen=True)
class Task:
    """The arguments of `register`, which describes them."""

    name: str
    summary: str
    origin: Origin
    source: Source
    kind: Any  # A `Kind`, which is built on this module
    input_fn: Callable[..., Any] | None  # None for an export that answers without the task's plugin
    params: type[Params]
    files: Files = "one"
    parse: Callable[..., Any] | None = None
    format: Callable[..., str] | None = None
    describe: Callable[..., str] | None = None
    harder: Callable[..., Mapping[str, Any]] | None = None
    hold_out: float = 0.0
    objective: Any = None
    default_data: Callable[..., str | PathLike[str]] | None = None
    metrics: Mapping[str, Callable[..., float]] = field(default_factory=dict)
    best_is: Mapping[str, Direction] = field(default_factory=dict)  # Of those metrics that state it
    stateless: bool = False

    def read(self, paths: list[str], params: Params, training: bool) -> Any:
        assert self.input_fn, "an export has no data to read"
        return self.input_fn(paths, params, training)

    def make_params(self, values: Mapping[str, Any], batch_size: int) -> Params:
        if "batch_size" in values:
            raise InputError("unknown setting 'params.batch_size'. Did you mean 'training.batch_size'?")
        return validate(self.params, values, "params").with_batch_size(batch_size)


TASKS: Registry[Task] = Registry("task")
