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
from seqyard.export.signatures_tf import Greedy, Signature, of_tensors
from seqyard.kinds.dataset import AlignedDataset, Dataset
from seqyard.kinds.pairs.dataset import PairDataset
from seqyard.kinds.pairs.graph_text import PairText
from seqyard.models.base import SequenceModel
from seqyard.runs.tokenizers import save_tokenizers

_DEFAULT = "serving_default"


class Export(NamedTuple):
    path: Path  # The new version's folder
    signatures: dict[str, str]  # What each takes and gives
    notes: list[str]


def export(model: SequenceModel, data: Dataset, decoding: DecodingSettings, folder: Path) -> Export:
    """A version appears whole or not at all, since a server loads a numbered folder on sight."""
    module = tf.Module()
    module.weights = [variable.value for variable in model.variables]
    signatures, notes = _signatures(model, data, decoding, module)
    with without_cudnn(model):
        traced = {name: _traced(signature, model.autograph) for name, signature in signatures.items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
            new = Path(scratch, "version")
            options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
            tf.saved_model.save(module, str(new), traced, options)
            _save_keras(model, new / "model.keras")
            if data.tokenizers:
                (new / "assets.extra").mkdir()
                save_tokenizers(new / "assets.extra", data.tokenizers)
            versions = (int(path.name) for path in folder.iterdir() if path.name.isdecimal())
            path = new.rename(folder / str(max(versions, default=0) + 1))
    except (OSError, tf.errors.OpError) as error:
        cause = error.strerror if isinstance(error, OSError) else error.message.splitlines()[0]
        raise InputError(f"cannot export to {folder}: {cause}.") from None
    return Export(path, {name: _described(function) for name, function in traced.items()}, notes)


def _signatures(
    model: SequenceModel, data: Dataset, decoding: DecodingSettings, module: Any
) -> tuple[dict[str, Signature], list[str]]:
    files = "vocabulary.json" + " and subwords.model" * any(
        t.splitter.subwords for t in data.tokenizers.values()
    )
    if isinstance(data, AlignedDataset):
        notes = [f"It takes token ids; assets.extra holds {files}."] if data.tokenizers else []
        return {_DEFAULT: of_tensors(model, data, model.fixed_steps)}, notes
    assert isinstance(data, PairDataset)
    greedy = Greedy(model, data, decoding)
    if any(tokenizer.splitter.subwords for tokenizer in data.tokenizers.values()):
        note = f"Subwords cannot be split inside a graph, so it takes token ids; assets.extra holds {files}."
        return {_DEFAULT: greedy.of_ids()}, [note]
    module.text = PairText(data)
    return {_DEFAULT: greedy.of_text(module.text)}, []


def _traced(signature: Signature, autograph: bool) -> Any:
    specs = [tf.TensorSpec(*kind, name) for name, kind in signature.inputs.items()]
    return tf.function(signature.function, autograph=autograph).get_concrete_function(*specs)


def _described(function: Any) -> str:
    def listed(tensors: dict[str, Any]) -> str:
        return ", ".join(
            f"{name} {tensor.dtype.name}{json.dumps(tensor.shape.as_list()).replace('null', '?')}"
            for name, tensor in tensors.items()
        )

    inputs = {spec.name: spec for spec in function.structured_input_signature[0]}
    return f"{listed(inputs)} -> {listed(function.structured_outputs)}"


def _save_keras(model: SequenceModel, path: Path) -> None:
    """By way of the system's own temporary folder, as HDF5 crashes if the disk fills up under it."""
    with TemporaryDirectory() as scratch:
        model.save(Path(scratch, path.name))
        shutil.copyfile(Path(scratch, path.name), path)
