"""Train Keras sequence models on tasks that are one Python file each.

Each public name is imported on first use, so `import seqyard` does not load TensorFlow.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from wrapt import register_post_import_hook

from seqyard.keras_names import announce

if TYPE_CHECKING:
    from seqyard.api.compare import compare as compare
    from seqyard.api.doctor import doctor as doctor
    from seqyard.api.ensemble import ensemble as ensemble
    from seqyard.api.register import register as register
    from seqyard.api.run import Run as Run
    from seqyard.api.run import load as load
    from seqyard.api.serve import serve as serve
    from seqyard.api.sweep import sweep as sweep
    from seqyard.api.train import train as train
    from seqyard.config.schema import Options as Options
    from seqyard.data.batch import Batch as Batch
    from seqyard.data.batching import ptb_producer as ptb_producer
    from seqyard.data.download import download as download
    from seqyard.data.files import read_lines as read_lines
    from seqyard.data.fingerprint import Fingerprint as Fingerprint
    from seqyard.data.labelled_files import read_labelled as read_labelled
    from seqyard.data.pair_files import read_pairs as read_pairs
    from seqyard.data.shapes import Shapes as Shapes
    from seqyard.data.tables.records import read_table as read_table
    from seqyard.data.tagged_files import read_tagged as read_tagged
    from seqyard.data.text_files import read_texts as read_texts
    from seqyard.errors import CheckFailed as CheckFailed
    from seqyard.errors import InputError as InputError
    from seqyard.errors import Interrupted as Interrupted
    from seqyard.errors import WorkerLost as WorkerLost
    from seqyard.kinds.base import Kind as Kind
    from seqyard.kinds.classify.dataset import ClassifyParams as ClassifyParams
    from seqyard.kinds.dataset import Dataset as Dataset
    from seqyard.kinds.forecast.columns import ForecastParams as ForecastParams
    from seqyard.kinds.metrics import Metric as Metric
    from seqyard.kinds.pairs.fitting import PairParams as PairParams
    from seqyard.kinds.predictor import Answer as Answer
    from seqyard.kinds.predictor import Predictor as Predictor
    from seqyard.kinds.registry import register_kind as register_kind
    from seqyard.kinds.stream.dataset import StreamParams as StreamParams
    from seqyard.kinds.tag.dataset import TagParams as TagParams
    from seqyard.models.base import SequenceModel as SequenceModel
    from seqyard.models.layers.pondering import Pondering as Pondering
    from seqyard.models.layers.recurrent import GRU as GRU
    from seqyard.models.layers.recurrent import LSTM as LSTM
    from seqyard.models.layers.sequence_batch import SequenceBatch as SequenceBatch
    from seqyard.models.registry import register_model as register_model
    from seqyard.notices import Notice as Notice
    from seqyard.objectives.base import Objective as Objective
    from seqyard.objectives.checks import check_3d as check_3d
    from seqyard.objectives.checks import raise_if_failed as raise_if_failed
    from seqyard.objectives.crf import CRF as CRF
    from seqyard.objectives.cross_entropy import MaskedSequenceLoss as MaskedSequenceLoss
    from seqyard.objectives.cross_entropy import loss_and_checks as loss_and_checks
    from seqyard.objectives.cross_entropy import masked_sequence_loss as masked_sequence_loss
    from seqyard.objectives.ctc import CTC as CTC
    from seqyard.objectives.regression import QuantileLoss as QuantileLoss
    from seqyard.plugin.params import Params as Params
    from seqyard.plugin.params import TableParams as TableParams
    from seqyard.text.tokens import SplitTokensDecoder as SplitTokensDecoder

_HOMES = {
    "Answer": "kinds.predictor",
    "Batch": "data.batch",
    "CRF": "objectives.crf",
    "CTC": "objectives.ctc",
    "CheckFailed": "errors",
    "ClassifyParams": "kinds.classify.dataset",
    "Dataset": "kinds.dataset",
    "Fingerprint": "data.fingerprint",
    "ForecastParams": "kinds.forecast.columns",
    "GRU": "models.layers.recurrent",
    "InputError": "errors",
    "Interrupted": "errors",
    "Kind": "kinds.base",
    "LSTM": "models.layers.recurrent",
    "MaskedSequenceLoss": "objectives.cross_entropy",
    "Metric": "kinds.metrics",
    "Notice": "notices",
    "Objective": "objectives.base",
    "Options": "config.schema",
    "PairParams": "kinds.pairs.fitting",
    "Params": "plugin.params",
    "Pondering": "models.layers.pondering",
    "Predictor": "kinds.predictor",
    "QuantileLoss": "objectives.regression",
    "Run": "api.run",
    "SequenceBatch": "models.layers.sequence_batch",
    "SequenceModel": "models.base",
    "Shapes": "data.shapes",
    "SplitTokensDecoder": "text.tokens",
    "StreamParams": "kinds.stream.dataset",
    "TableParams": "plugin.params",
    "TagParams": "kinds.tag.dataset",
    "WorkerLost": "errors",
    "check_3d": "objectives.checks",
    "compare": "api.compare",
    "doctor": "api.doctor",
    "download": "data.download",
    "ensemble": "api.ensemble",
    "load": "api.run",
    "loss_and_checks": "objectives.cross_entropy",
    "masked_sequence_loss": "objectives.cross_entropy",
    "ptb_producer": "data.batching",
    "raise_if_failed": "objectives.checks",
    "read_labelled": "data.labelled_files",
    "read_lines": "data.files",
    "read_pairs": "data.pair_files",
    "read_table": "data.tables.records",
    "read_tagged": "data.tagged_files",
    "read_texts": "data.text_files",
    "register": "api.register",
    "register_kind": "kinds.registry",
    "register_model": "models.registry",
    "serve": "api.serve",
    "sweep": "api.sweep",
    "train": "api.train",
}
__all__ = list(_HOMES)

# These libraries report their use to their makers, unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # For hf-xet too

register_post_import_hook(announce, "keras")


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module("seqyard.testing")
    if name not in _HOMES:
        raise AttributeError(f"module 'seqyard' has no attribute {name!r}")
    from seqyard.startup import quiet_imports

    with quiet_imports():
        return getattr(import_module(f"seqyard.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
