"""A profiler's trace of a few steps."""

from contextlib import ExitStack
from pathlib import Path

from seqyard.backend import profiled_step, profiler
from seqyard.reporting.reporter import Reporter

_WARM_UP = 10


class Profile(Reporter):
    """Traces `count` steps into `folder`, after the first few, which are mostly compiling."""

    def __init__(self, folder: Path, count: int, steps: int) -> None:
        self._folder = folder
        self._count = count
        self._steps = steps
        self._tracing, self._step = ExitStack(), ExitStack()
        self._after = 0

    def began(self, step: int) -> None:
        self._after = max(step, min(step + _WARM_UP, self._steps - self._count))
        self.stepped(step, 0.0)

    def stepped(self, step: int, loss: float) -> None:
        self._step.close()
        if self._after <= step < min(self._after + self._count, self._steps):
            if step == self._after:
                self._tracing.enter_context(profiler(str(self._folder)))
            self._step.enter_context(profiled_step(step + 1))
        else:
            self._tracing.close()

    def __exit__(self, *_: object) -> None:
        self._step.close()
        self._tracing.close()
