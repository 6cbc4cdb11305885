"""Writing the next version of an export, in TensorFlow Serving's layout."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import tensorflow as tf

from seqyard.backend import without_cudnn
from seqyard.config.schema import DecodingSettings
from seqyard.errors import InputError
from seqyard.kinds.base import Signature
from seqyard.kinds.dataset import Dataset
from seqyard.models.base import SequenceModel
from seqyard.runs.tokenizers import save_tokenizers

_DEFAULT = "serving_default"


class Export(NamedTuple):
    path: Path  # The new version's folder
    signatures: dict[str, str]  # What each takes and gives
    notes: list[str]


def export(model: SequenceModel, data: Dataset, decoding: DecodingSettings, folder: Path) -> Export:
    """A version appears whole or not at all, since a server loads a numbered folder on sight."""
    signature: Signature = data.task.kind.signature(model, data, decoding)
    module = tf.Module()
    module.weights, module.tables = [variable.value for variable in model.variables], signature.tables
    specs = [tf.TensorSpec(shape, dtype, name) for name, (shape, dtype) in signature.inputs.items()]
    with without_cudnn(model):
        traced = tf.function(signature.function, autograph=model.autograph).get_concrete_function(*specs)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
            new = Path(scratch, "version")
            options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
            tf.saved_model.save(module, str(new), {_DEFAULT: traced}, options)
            _save_keras(model, new / "model.keras")
            if data.tokenizers:
                (new / "assets.extra").mkdir()
                save_tokenizers(new / "assets.extra", data.tokenizers)
            versions = (int(path.name) for path in folder.iterdir() if path.name.isdecimal())
            path = new.rename(folder / str(max(versions, default=0) + 1))
    except (OSError, tf.errors.OpError) as error:
        cause = error.strerror if isinstance(error, OSError) else error.message.splitlines()[0]
        raise InputError(f"cannot export to {folder}: {cause}.") from None
    extras = sorted(file.name for file in path.glob("assets.extra/*"))
    notes = [*signature.notes, *([f"assets.extra holds {' and '.join(extras)}."] if extras else [])]
    return Export(path, {_DEFAULT: _described(traced)}, notes)


def _described(function: Any) -> str:
    def listed(tensors: dict[str, Any]) -> str:
        return ", ".join(
            f"{name} {tensor.dtype.name}{json.dumps(tensor.shape.as_list()).replace('null', '?')}"
            for name, tensor in tensors.items()
        )

    inputs = {spec.name: spec for spec in function.structured_input_signature[0] if spec is not None}
    return f"{listed(inputs)} -> {listed(function.structured_outputs)}"


def _save_keras(model: SequenceModel, path: Path) -> None:
    """By way of the system's own temporary folder, as HDF5 crashes if the disk fills up under it."""
    with TemporaryDirectory() as scratch:
        model.save(Path(scratch, path.name))
        shutil.copyfile(Path(scratch, path.name), path)
