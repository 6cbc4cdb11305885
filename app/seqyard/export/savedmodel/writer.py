"""Writing a SavedModel and a `.keras` file."""

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import tensorflow as tf

from seqyard.backend import without_cudnn
from seqyard.backend.keras_file import keras_file
from seqyard.config.schema import DecodingSettings
from seqyard.console import only_errors_from
from seqyard.export.agreement import Agreement
from seqyard.export.edge_cases import edge_cases
from seqyard.export.edge_check import must_answer, require_same, run_answers
from seqyard.export.formats import Export, Request
from seqyard.export.savedmodel.base import Signature
from seqyard.export.savedmodel.signatures import signature_of
from seqyard.export.versions import draft_in, publish
from seqyard.kinds.graphs import Spec
from seqyard.kinds.preprocessor import Preprocessor
from seqyard.models.base import SequenceModel
from seqyard.models.compiling import compile_for
from seqyard.runs.assets import save_assets

_DEFAULT = "serving_default"


def write(request: Request) -> Export:
    model, data, decoding = request.model, request.data.preprocessor, request.settings.decoding
    signature = signature_of(model, request.data, decoding)
    module = tf.Module()
    module.weights, module.tables = [variable.value for variable in model.variables], signature.tables
    specs = [tf.TensorSpec(shape, dtype, name) for name, (shape, dtype) in signature.inputs.items()]
    with without_cudnn(model):
        traced = {
            name: tf.function(function, autograph=model.is_user_model).get_concrete_function(*specs)
            for name, function in {_DEFAULT: signature.function, **signature.others}.items()
        }
    with draft_in(request.folder) as new:
        try:
            options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
            with only_errors_from("tensorflow"):  # On a full disk, AutoGraph warns of its temporary files.
                tf.saved_model.save(module, str(new), traced, options)
        except tf.errors.OpError as error:
            cause = error.message.splitlines()[0]  # As in "PATH; No space left on device [Op:SaveV2]"
            raise OSError(0, cause.rpartition("; ")[2].partition(" [Op:")[0]) from None
        (new / "model.keras").write_bytes(keras_file(model))
        if data.tokenizers:
            (new / "assets.extra").mkdir()
            save_assets(new / "assets.extra", data.tokenizers, {})
        check = _checked(new, model, data, decoding, signature)
        path = publish(new)
    extras = sorted(file.name for file in path.glob("assets.extra/*"))
    notes = [*signature.notes, *([f"assets.extra holds {' and '.join(extras)}."] if extras else [])]
    return Export(path, {name: _described(function) for name, function in traced.items()}, notes, check)


def _checked(
    version: Path, model: SequenceModel, data: Preprocessor, decoding: DecodingSettings, signature: Signature
) -> Agreement:
    def function(inputs: Mapping[str, Any]) -> Any:
        return signature.function(*(inputs[name] for name in signature.inputs))

    specs = {name: Spec(tuple(shape), dtype) for name, (shape, dtype) in signature.inputs.items()}
    predictor = data.task.kind.predictor(model, data, decoding)
    predictor.graphs = {**predictor.graphs, _DEFAULT: compile_for(model, function)}  # For a plugin's kind
    edges = edge_cases(predictor, decoding, {_DEFAULT: [specs]})
    with without_cudnn(model):
        answered = run_answers(edges.saved_model_cases(), partial(edges.answers, predictor))
    with only_errors_from("absl"):  # It warns of gradients, which nobody takes of it
        loaded = tf.saved_model.load(str(version))  # Its signatures do not keep its variables alive.
    for case, wanted in answered:
        with must_answer(case):
            found = edges.served(loaded.signatures, case.given)
        require_same(case, wanted, found)
    count = sum(len(wanted) for _, wanted in answered)
    return Agreement(count, count)


def _described(function: Any) -> str:
    def listed(tensors: dict[str, Any]) -> str:
        return ", ".join(
            f"{name} {tensor.dtype.name}{json.dumps(tensor.shape.as_list()).replace('null', '?')}"
            for name, tensor in tensors.items()
        )

    inputs = {spec.name: spec for spec in function.structured_input_signature[0] if spec is not None}
    return f"{listed(inputs)} -> {listed(function.structured_outputs)}"
