"""Building the model of a run, and giving it the weights that it starts from."""

import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import keras
import numpy as np

from seqyard.config.schema import Settings
from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.data.vectors import read_vectors
from seqyard.errors import ContractError, InputError
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.protocols import CountsClasses, SolvesModel
from seqyard.models.base import SequenceModel
from seqyard.models.building import build_model, models, resolve_model
from seqyard.models.outputs import require_output_shapes, sample_batch
from seqyard.models.pretrained.weights import load_pretrained
from seqyard.models.protocols import HasOutputBias, embedding_tables
from seqyard.objectives.ctc import CTC
from seqyard.plugin.registry import Source
from seqyard.pretrained.hub import ModelFiles
from seqyard.runs.folder import RunFolder
from seqyard.training.earlier_weights import load_run
from seqyard.training.memory import require_room, weights_that_fit

# A model's methods that only a new run calls. Under its old name, one would be ignored in silence.
_RENAMED = {"misfit": "why_unsupported", "prime": "init_output_bias"}


def model_section(
    asked: Mapping[str, Any], data: Dataset, shapes: Shapes, source: Source | None = None
) -> dict[str, Any]:
    """The `model` settings with nothing left open. `data` has been prepared.

    What suits the data can depend on what the model chooses for this machine, such as adapters.
    """
    if models().entry(str(asked["name"]), source).source != "built-in":
        return resolve_model(asked, source, shapes)
    chosen = resolve_model({**data.defaults(asked).model, **asked}, source, shapes)
    suited = {key: value for key, value in data.defaults(chosen).model.items() if key not in asked}
    return resolve_model(chosen | suited, source)


def new_model(
    settings: Settings, shapes: Shapes, validation: Sequence[Batch], source: Source | None = None
) -> SequenceModel:
    require_room(shapes, validation)
    keras.utils.set_random_seed(settings.training.seed)
    # A pretrained model has counted its own weights, of which only some are trained.
    with nullcontext() if settings.pretrained else weights_that_fit(settings.optimizer):
        model: SequenceModel = build_model(
            settings.model, shapes, validation, settings.training.precision, source
        )
    if unread := [
        name
        for name in shapes.extras
        if name not in model.extra_inputs and name not in shapes.more.get("optional", ())
    ]:
        warnings.warn(
            f"the task gives {', '.join(map(repr, unread))}, which the model "
            f"{settings.model['name']} does not "
            "read. Join a feature to 'inputs', or write a model that reads it.",
            stacklevel=1,
        )
    return model


def require_outputs(model: SequenceModel, data: Dataset, validation: Sequence[Batch]) -> None:
    """Finds a wrong shape in what a user's model returns, which validation would meet only after training."""
    if not model.is_user_model:
        return
    for number, batch in enumerate(validation, 1):
        try:
            model.require(batch)
        except ContractError as error:
            raise data.error_in_batch(error, "valid", number) from None
    # CTC takes any number of steps, and so may a task's own objective.
    is_own = not isinstance(data.task.objective, str | None)
    is_aligned = not (is_own or isinstance(data.task.kind.objective(data), CTC))
    require_output_shapes(model, sample_batch(validation), is_aligned)


def start_from(model: SequenceModel, files: ModelFiles, quiet: bool) -> str:
    """Loads a pretrained model's weights. Returns a note for the user."""
    load_pretrained(model, files, quiet)
    settings, revision = model.settings, f" at revision {files.revision[:10]}" if files.revision else ""
    trained = sum(math.prod(weight.shape) for weight in model.trainable_weights)
    adapters = f" through LoRA adapters of rank {settings.lora_rank}" if settings.lora_rank else ""
    return (
        f"Starting from {files.name}{revision}, and training {settings.depth - settings.frozen} of its "
        f"{settings.depth} layers{adapters} ({trained:,} weights)"
    )


def initialise(model: SequenceModel, data: Dataset, start: RunFolder | None) -> list[str]:
    """From the run `start` or the data's counts, and from any word vectors. Returns notes for the user."""
    for old, new in _RENAMED.items():
        if hasattr(type(model), old):
            raise InputError(
                f"{type(model).__name__} defines `{old}`, which is now called `{new}`. Rename it."
            )
    notes = []
    if start:
        step = load_run(model, start)
        notes.append(
            f"Starting from step {step} of {start.path}"
            + (", with its vocabulary" if data.tokenizers else "")
        )
    elif isinstance(data, SolvesModel) and data.can_solve(model):
        notes.append(data.solve(model))
    elif (
        isinstance(model, HasOutputBias)
        and isinstance(data, CountsClasses)
        and (counts := data.class_counts()) is not None
    ):
        model.init_output_bias(counts)
    return notes + load_embeddings(model, data.tokenizers, data.training.embeddings)


def load_embeddings(
    model: SequenceModel, tokenizers: Mapping[str, Any], files: Mapping[str, str]
) -> list[str]:
    """Returns a note on each file. Tokens that a file lacks keep their random vectors.

    A file's vectors are all scaled by one factor, to the size that the model's own start with.
    """
    tables = {name: table for name, table in embedding_tables(model).items() if name in tokenizers}
    notes = []
    for name, path in files.items():
        if name not in tables:
            known = f"It has: {', '.join(tables)}." if tables else "They need a text task."
            raise InputError(f"training.embeddings.{name}: the model has no such embeddings. {known}")
        table = tables[name].numpy()
        vectors = read_vectors(path, tokenizers[name], table.shape[1])
        rows = np.stack(list(vectors.values()))
        table[list(vectors)] = rows * (table.std() / (np.sqrt(np.mean(rows**2)) or 1))
        tables[name].assign(table)
        notes.append(f"Embeddings: {len(vectors):,} of {len(table):,} {name} tokens are in {path}")
    return notes
