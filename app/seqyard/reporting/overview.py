"""The series that describes a whole run: its settings, its final metrics, its embeddings, and the layout."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.plugins.text.summary_v2 import text_pb

from seqyard.config.layers import flattened
from seqyard.config.schema import Settings
from seqyard.config.yaml_text import dump_yaml
from seqyard.kinds.metrics import LOSS, MetricSet
from seqyard.reporting.event_file import EventFile
from seqyard.reporting.protos import layout_pb
from seqyard.reporting.reporter import Inspection, Reporter
from seqyard.reporting.text import verbatim, visible


class Overview(Reporter):
    """Written anew when a run resumes, since TensorBoard would keep the first settings that it read."""

    def __init__(self, folder: Path, settings: Settings, name: str, metrics: MetricSet) -> None:
        self._metrics = metrics
        self._folder = folder
        self._settings = settings
        self._name = name
        self._events: EventFile | None = None

    def began(self, step: int) -> None:
        values = self._settings.model_dump(mode="json")
        self._events = events = EventFile(self._folder, -1)
        events.add(0, layout_pb(self._layout()))
        events.add(0, text_pb("config", verbatim(dump_yaml(values))))
        events.add(0, hparams_pb(hyperparameters(values), trial_id=self._name))

    def best_chosen(self, step: int, best: Mapping[str, Any]) -> None:
        assert self._events
        for metric, value in self._metrics.among(best, "score"):
            self._events.add(step, scalar_pb(f"final/{metric.name}", value))

    def inspected(self, step: int, inspection: Inspection) -> None:
        config = ProjectorConfig()
        for name, (vectors, tokens) in inspection.embeddings.items():
            stem = re.sub(r"\W", "_", name)
            files = {"tensor_path": f"{stem}.vectors.tsv", "metadata_path": f"{stem}.tsv"}
            np.savetxt(self._folder / files["tensor_path"], vectors, "%.5g", "\t")
            labels = "".join(f"{visible(token)}\n" for token in tokens)
            (self._folder / files["metadata_path"]).write_text(labels, "utf-8")
            config.embeddings.add(tensor_name=name, tensor_shape=vectors.shape, **files)
        if config.embeddings:
            (self._folder / "projector_config.pbtxt").write_text(str(config), "utf-8")

    def _layout(self) -> dict[str, dict[str, list[str]]]:
        """Train and validation are two series with the same tag, so one chart holds both losses."""
        scores = [LOSS.name, *(metric.name for metric in self._metrics if metric.role == "score")]
        return {
            "Train beside validation": {name: [f"^{re.escape(name)}$"] for name in scores},
            "Optimizer": {"learning rate": ["^learning_rate$"], "gradient norm": ["^gradient_norm$"]},
        }

    def __exit__(self, *_: object) -> None:
        if self._events:
            self._events.close()


def hyperparameters(settings: Mapping[str, Any]) -> dict[str, Any]:
    """HParams takes no None or list, and hides a run whose value has another type than other runs'.

    A task's parameter may have any type, so it is always text.
    """
    return {
        key: json.dumps(value, ensure_ascii=False)
        if not isinstance(value, str) and (isinstance(value, list) or key.startswith("params."))
        else value
        for key, value in flattened(settings)
        if value not in (None, []) and not key.startswith("board.")
    }
