"""Train Keras sequence models on tasks that are one Python file each.

Each public name is imported on first use, so `import seqyard` does not load TensorFlow.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wrapt import register_post_import_hook

from seqyard.keras_names import announce

if TYPE_CHECKING:
    from seqyard.api.run import Run as Run
    from seqyard.api.run import load as load
    from seqyard.api.train import train as train
    from seqyard.config.schema import Options as Options
    from seqyard.errors import CheckFailed as CheckFailed
    from seqyard.errors import InputError as InputError
    from seqyard.errors import Interrupted as Interrupted
    from seqyard.errors import WorkerLost as WorkerLost
    from seqyard.models.base import SequenceModel as SequenceModel
    from seqyard.models.pondering import Pondering as Pondering
    from seqyard.models.recurrent import GRU as GRU
    from seqyard.models.recurrent import LSTM as LSTM
    from seqyard.models.registry import register_model as register_model
    from seqyard.ops.checks import check_3d as check_3d
    from seqyard.ops.checks import raise_if_failed as raise_if_failed
    from seqyard.ops.loss import MaskedSequenceLoss as MaskedSequenceLoss
    from seqyard.ops.loss import loss_and_checks as loss_and_checks
    from seqyard.ops.loss import masked_sequence_loss as masked_sequence_loss
    from seqyard.ops.sequence_batch import SequenceBatch as SequenceBatch
    from seqyard.tasks.params import PairParams as PairParams
    from seqyard.tasks.params import Params as Params
    from seqyard.tasks.params import StreamParams as StreamParams
    from seqyard.tasks.registry import register as register
    from seqyard.tasks.shapes import Shapes as Shapes
    from seqyard.text.download import download as download
    from seqyard.text.files import read_lines as read_lines
    from seqyard.text.pair_files import read_pairs as read_pairs
    from seqyard.text.tokens import SplitTokensDecoder as SplitTokensDecoder
    from seqyard.text.windows import ptb_producer as ptb_producer

_HOMES = {
    "CheckFailed": "errors",
    "GRU": "models.recurrent",
    "InputError": "errors",
    "Interrupted": "errors",
    "LSTM": "models.recurrent",
    "MaskedSequenceLoss": "ops.loss",
    "Options": "config.schema",
    "PairParams": "tasks.params",
    "Params": "tasks.params",
    "Pondering": "models.pondering",
    "Run": "api.run",
    "SequenceBatch": "ops.sequence_batch",
    "SequenceModel": "models.base",
    "Shapes": "tasks.shapes",
    "SplitTokensDecoder": "text.tokens",
    "StreamParams": "tasks.params",
    "WorkerLost": "errors",
    "check_3d": "ops.checks",
    "download": "text.download",
    "load": "api.run",
    "loss_and_checks": "ops.loss",
    "masked_sequence_loss": "ops.loss",
    "ptb_producer": "text.windows",
    "raise_if_failed": "ops.checks",
    "read_lines": "text.files",
    "read_pairs": "text.pair_files",
    "register": "tasks.registry",
    "register_model": "models.registry",
    "train": "api.train",
}
__all__ = list(_HOMES)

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
