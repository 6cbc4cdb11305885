"""TensorBoard's event files: one series for training and one for validation, so that curves overlay."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.plugins.text.summary_v2 import text_pb

from seqyard.reporting.event_file import EventFile
from seqyard.reporting.reporter import Examples, Reporter

_MOST_DIFFICULTY_CURVES = 32


class Board(Reporter):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._series: dict[str, EventFile] = {}

    def began(self, step: int) -> None:
        for name in ("train", "validation"):
            self._series[name] = EventFile(self._folder / name, step)

    def logged(self, step: int, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self._add(
                "train",
                step,
                scalar_pb(f"throughput/{name}" if name.endswith("_second") else name, value),
            )

    def validated(self, step: int, metrics: Mapping[str, Any], examples: Examples) -> None:
        for name, value in metrics.items():
            if isinstance(value, Mapping):
                group = "error_by_difficulty" if name == "by_difficulty" else name
                stride = -(-len(value) // _MOST_DIFFICULTY_CURVES) or 1
                for level in list(value)[::-stride]:
                    self._add("validation", step, scalar_pb(f"{group}/{level}", value[level]))
            elif name not in ("tokens", "examples"):
                self._add("validation", step, scalar_pb(name, value))
        blocks = [f"input     {line}\nanswer    {got}\nexpected  {wanted}" for line, got, wanted in examples]
        self._add("validation", step, text_pb("examples", _verbatim("\n\n".join(blocks))))

    def __exit__(self, *_: object) -> None:
        for events in self._series.values():
            events.close()

    def _add(self, series: str, step: int, summary: Any) -> None:
        if not self._series:
            self.began(step - 1)
        self._series[series].add(step, summary)


def _verbatim(text: str) -> str:
    """An indented code block. TensorBoard renders text as Markdown, which would swallow `<unk>` and `_`."""
    return "\n".join(f"    {line}" for line in text.splitlines())
