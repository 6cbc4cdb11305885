"""Writing a SavedModel and a `.keras` file."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tensorflow as tf

from seqyard.backend import without_cudnn
from seqyard.config.schema import DecodingSettings
from seqyard.export.versions import Export, draft_in, publish
from seqyard.kinds.base import Signature
from seqyard.kinds.dataset import Dataset
from seqyard.models.base import SequenceModel
from seqyard.runs.tokenizers import save_tokenizers

_DEFAULT = "serving_default"


def export(model: SequenceModel, data: Dataset, decoding: DecodingSettings, folder: Path) -> Export:
    signature: Signature = data.task.kind.signature(model, data, decoding)
    module = tf.Module()
    module.weights, module.tables = [variable.value for variable in model.variables], signature.tables
    specs = [tf.TensorSpec(shape, dtype, name) for name, (shape, dtype) in signature.inputs.items()]
    with without_cudnn(model):
        traced = {
            name: tf.function(function, autograph=model.autograph).get_concrete_function(*specs)
            for name, function in {_DEFAULT: signature.function, **signature.others}.items()
        }
    with draft_in(folder) as new:
        try:
            options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
            tf.saved_model.save(module, str(new), traced, options)
        except tf.errors.OpError as error:
            raise OSError(0, error.message.splitlines()[0]) from None
        _save_keras(model, new / "model.keras")
        if data.tokenizers:
            (new / "assets.extra").mkdir()
            save_tokenizers(new / "assets.extra", data.tokenizers)
        path = publish(new)
    extras = sorted(file.name for file in path.glob("assets.extra/*"))
    notes = [*signature.notes, *([f"assets.extra holds {' and '.join(extras)}."] if extras else [])]
    return Export(path, {name: _described(function) for name, function in traced.items()}, notes)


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
