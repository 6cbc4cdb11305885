"""TensorBoard's event files: one series for training and one for validation, so that curves overlay."""

from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.plugins.text.summary_v2 import text_pb

from seqyard.config.schema import Settings
from seqyard.kinds.metrics import MetricSet
from seqyard.kinds.protocols import HeatMap
from seqyard.reporting.event_file import EventFile
from seqyard.reporting.overview import Overview
from seqyard.reporting.profile import Profile
from seqyard.reporting.protos import histogram_pb, image_pb
from seqyard.reporting.reporter import Examples, Inspection, Reporter
from seqyard.reporting.text import verbatim, worked

_MOST_DIFFICULTY_CURVES = 32


class Board(Reporter):
    def __init__(self, folder: Path, metrics: MetricSet) -> None:
        self._metrics = metrics
        self._folder = folder
        self._series: dict[str, EventFile] = {}
        self._began_at = 0

    def began(self, step: int) -> None:
        self._began_at = step
        for name in ("train", "validation"):
            self._series[name] = EventFile(self._folder / name, step)

    def logged(self, step: int, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self._add(
                "train",
                step,
                scalar_pb(f"throughput/{name}" if name.endswith("_second") else name, value),
            )

    def validated(self, step: int, values: Mapping[str, Any], examples: Examples) -> None:
        if step == self._began_at > 0:  # A postponed validation, which a killed run may have written already
            self._series["validation"].close()
            self._series["validation"] = EventFile(self._folder / "validation", step - 1)
        for metric, value in self._metrics.among(values, "score", "baseline", "detail"):
            tag = metric.tag or metric.name
            if isinstance(value, Mapping) and not all(isinstance(cell, Real) for cell in value.values()):
                self._add(
                    "validation", step, text_pb(tag, verbatim((metric.full_text or metric.text)(value)))
                )
            elif isinstance(value, Mapping):
                stride = -(-len(value) // _MOST_DIFFICULTY_CURVES) or 1
                for level in list(value)[::-stride]:
                    self._add("validation", step, scalar_pb(f"{tag}/{level}", value[level]))
            elif isinstance(value, Real):
                self._add("validation", step, scalar_pb(tag, value))
        self._add("validation", step, text_pb("examples", verbatim(worked(examples))))

    def inspected(self, step: int, inspection: Inspection) -> None:
        for group, tensors in (("weights", inspection.weights), ("gradients", inspection.gradients)):
            for name, values in tensors.items():
                self._add("train", step, histogram_pb(f"{group}/{name}", values))
        if inspection.samples:
            texts = (f"sample {number}\n{text}" for number, text in enumerate(inspection.samples, 1))
            self._add("validation", step, text_pb("samples", verbatim("\n\n".join(texts))))
        if inspection.heat_maps or inspection.charts or inspection.by_difficulty:
            from seqyard.reporting import pictures  # Matplotlib takes a while to load.

            for tag, chart in {**inspection.heat_maps, **inspection.charts}.items():
                draw: Any = pictures.heat_map if isinstance(chart, HeatMap) else pictures.forecast_plot
                self._add("validation", step, image_pb(tag, draw(chart)))
            for name, levels in inspection.by_difficulty.items():
                self._add(
                    "validation",
                    step,
                    image_pb(f"difficulty/{name}", pictures.difficulty_chart(name, levels)),
                )

    def __exit__(self, *_: object) -> None:
        for events in self._series.values():
            events.close()

    def _add(self, series: str, step: int, summary: Any) -> None:
        if not self._series:
            self.began(step - 1)
        self._series[series].add(step, summary)


def board_reporters(folder: Path, settings: Settings, name: str, metrics: MetricSet) -> list[Reporter]:
    """Those that the `board` settings ask for."""
    reporters: list[Reporter] = []
    if settings.board.show != "nothing":
        reporters += [Board(folder, metrics), Overview(folder / "summary", settings, name, metrics)]
    if settings.board.profile:
        reporters.append(Profile(folder / "train", settings.board.profile, settings.training.steps or 0))
    return reporters
