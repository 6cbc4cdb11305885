"""Building the model of a run, and giving it the weights that it starts from."""

import warnings
from collections.abc import Sequence

import keras

from seqyard.config.schema import Settings
from seqyard.models.base import SequenceModel
from seqyard.models.registry import build_model
from seqyard.ops.backend import has_gpu
from seqyard.runs.checkpoints import Checkpoints
from seqyard.runs.folder import RunFolder
from seqyard.tasks.batch import Batch
from seqyard.tasks.data import TaskData
from seqyard.tasks.shapes import Shapes
from seqyard.training.memory import require_room, weights_that_fit
from seqyard.training.pretrained import load_embeddings


def new_model(settings: Settings, shapes: Shapes, validation: Sequence[Batch]) -> SequenceModel:
    require_room(shapes, validation)
    if settings.training.precision != "float32" and not has_gpu():
        warnings.warn(
            "mixed precision is meant for a GPU. On most CPUs it is many times slower.", stacklevel=1
        )
    keras.utils.set_random_seed(settings.training.seed)
    with weights_that_fit(settings.optimizer):
        return build_model(settings.model, shapes, validation, settings.training.precision)


def initialise(model: SequenceModel, data: TaskData, start: RunFolder | None) -> list[str]:
    """From the run `start` or the data's counts, and from any word vectors. Returns notes for the user."""
    notes = []
    if start:
        step = Checkpoints(start.checkpoints).load_weights(model)
        notes.append(
            f"Starting from step {step} of {start.path}"
            + (", with its vocabulary" if data.tokenizers else "")
        )
    elif (counts := data.class_counts()) is not None:
        model.prime(counts)
    return notes + load_embeddings(model, data.tokenizers, data.training.embeddings)
