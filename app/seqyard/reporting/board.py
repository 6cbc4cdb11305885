"""TensorBoard's event files: one series for training and one for validation, so that curves overlay."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from seqyard.reporting.reporter import Examples, Reporter

_MOST_DIFFICULTY_CURVES = 32


class Board(Reporter):
    def __init__(self, folder: Path) -> None:
        self._train = EventFileWriter(str(folder / "train"), flush_secs=5)
        self._valid = EventFileWriter(str(folder / "validation"))

    def logged(self, step: int, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            _add(
                self._train,
                step,
                scalar_pb(f"throughput/{name}" if name.endswith("_second") else name, value),
            )

    def validated(self, step: int, metrics: Mapping[str, Any], examples: Examples) -> None:
        for name, value in metrics.items():
            if isinstance(value, Mapping):
                group = "error_by_difficulty" if name == "by_difficulty" else name
                stride = -(-len(value) // _MOST_DIFFICULTY_CURVES) or 1
                for level in list(value)[::-stride]:
                    _add(self._valid, step, scalar_pb(f"{group}/{level}", value[level]))
            elif name not in ("tokens", "examples"):
                _add(self._valid, step, scalar_pb(name, value))
        blocks = [f"input     {line}\nanswer    {got}\nexpected  {wanted}" for line, got, wanted in examples]
        _add(self._valid, step, text_pb("examples", _verbatim("\n\n".join(blocks))))
        self._valid.flush()

    def __exit__(self, *_: object) -> None:
        self._train.close()
        self._valid.close()


def _add(writer: Any, step: int, summary: Any) -> None:
    writer.add_event(Event(wall_time=time.time(), step=step, summary=summary))


def _verbatim(text: str) -> str:
    """An indented code block. TensorBoard renders text as Markdown, which would swallow `<unk>` and `_`."""
    return "\n".join(f"    {line}" for line in text.splitlines())
