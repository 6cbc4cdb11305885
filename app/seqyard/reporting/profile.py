"""A profiler's trace of a few steps."""

from contextlib import ExitStack
from pathlib import Path

from seqyard.ops.backend import profiler
from seqyard.reporting.reporter import Reporter

_WARM_UP = 10


class Profile(Reporter):
    """Traces `count` steps into `folder`, after the first few, which are mostly compiling."""

    def __init__(self, folder: Path, count: int, steps: int) -> None:
        self._folder = folder
        self._count = count
        self._steps = steps
        self._tracing = ExitStack()
        self._after = 0

    def began(self, step: int) -> None:
        self._after = max(step, min(step + _WARM_UP, self._steps - self._count))
        self.stepped(step, 0.0)

    def stepped(self, step: int, loss: float) -> None:
        if step == self._after < self._steps:
            self._tracing.enter_context(profiler(str(self._folder)))
        elif step in (self._after + self._count, self._steps):
            self._tracing.close()

    def __exit__(self, *_: object) -> None:
        self._tracing.close()
