"""Progress on standard error: a bar on a terminal, and plain lines anywhere else."""

import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from seqyard.console import print_message
from seqyard.kinds.metrics import MetricSet
from seqyard.reporting.reporter import Examples, Reporter
from seqyard.reporting.results import metrics_line

_SECONDS_BETWEEN_LINES = 5


class Terminal(Reporter):
    def __init__(self, steps: int, heading: str, metrics: MetricSet) -> None:
        self._metrics = metrics
        self._steps = steps
        self._heading = heading
        self._first_step, self._first_step_at = 1, 0.0
        self._last_line_at = float("-inf")
        self._status = "starting"
        self._bar = Progress(
            MofNCompleteColumn(),
            BarColumn(),
            TextColumn("{task.description}"),
            console=Console(stderr=True),
            refresh_per_second=4,
            redirect_stdout=False,
            transient=True,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task(self._status, total=steps)

    def __enter__(self) -> Self:
        print_message(self._heading)
        if not self._bar.disable:
            self._bar.start()
        return self

    def began(self, step: int) -> None:
        self._first_step = step + 1
        if step:
            print_message(f"Resuming from step {step} of {self._steps}")

    def stepped(self, step: int, loss: float) -> None:
        self._status = f"loss {loss:.4g}"
        now = time.monotonic()
        if not self._first_step_at:
            self._first_step_at = now  # The first step is mostly tracing, so it is left out of the rate.
        elif now > self._first_step_at:
            rate = (step - self._first_step) / (now - self._first_step_at)
            left = min((self._steps - step) / rate, timedelta.max.total_seconds() / 2)
            self._status += f"  {rate:.1f} steps/s  {timedelta(seconds=round(left))} left"
        self._bar.update(self._task, completed=step, description=self._status)

    def logged(self, step: int, values: Mapping[str, float]) -> None:
        due = step == self._steps or time.monotonic() - self._last_line_at >= _SECONDS_BETWEEN_LINES
        if self._bar.disable and due:
            self._last_line_at = time.monotonic()
            print_message(f"step {step}/{self._steps}  {self._status}")

    def validated(self, step: int, values: Mapping[str, Any], examples: Examples) -> None:
        if line := metrics_line(self._metrics, values):
            print_message(f"step {step}/{self._steps}  validation: {line}")

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            with suppress(OSError):  # The terminal may be gone.
                self._bar.stop()
