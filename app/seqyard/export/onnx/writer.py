"""Writing an ONNX export, which is published only once it has answered as its run does."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seqyard.backend import without_cudnn
from seqyard.errors import CheckFailed, InputError
from seqyard.export.agreement import LEAST_SHARE, Agreement, with_validation
from seqyard.export.contents import kept_columns, kept_fitted, kept_settings, needs_plugin
from seqyard.export.edge_cases import edge_cases
from seqyard.export.formats import Export, Request
from seqyard.export.onnx.check import OnnxCheck
from seqyard.export.onnx.graphs import Converted, convert, save_graphs
from seqyard.export.onnx.int8 import quantize
from seqyard.export.versions import draft_in, publish
from seqyard.kinds.protocols import Replays
from seqyard.kinds.registry import open_preprocessor
from seqyard.models.limits import limits_of
from seqyard.models.pretrained.decoder import Decoder
from seqyard.models.protocols import longest_state
from seqyard.runs.assets import asset_checksums, load_assets, save_assets
from seqyard.runs.files import checksum, write_json
from seqyard.serving.model import ExportedModel
from seqyard.serving.stored import FORMAT, MANIFEST, WEIGHTS, ExportManifest, read_manifest
from seqyard.spelling import option


def write(request: Request) -> Export:
    """It is checked on made-up inputs, in floats first, and then on any validation batches."""
    model, data, decoding = request.model, request.data.preprocessor, request.settings.decoding
    task = data.task
    with draft_in(request.folder) as new, without_cudnn(model):
        new.mkdir()
        if not (converted := convert(model, task.kind.graphs(model, data))):
            raise InputError(f"the kind '{task.kind.name}' has no ONNX export, as it lists no `graphs`.")
        run = task.kind.predictor(model, data, decoding)
        check = OnnxCheck(
            edge_cases(run, decoding, {name: one.inputs for name, one in converted.items()}), converted
        )
        _write(new, converted, request._replace(quantize=None))
        stored, own = _reopened(new, converted, request)
        same = check.compare_floats(check.watch(task.kind.predictor(stored, own, decoding)))
        if request.quantize:
            for proto in _protos(converted).values():
                quantize(proto, in_blocks=isinstance(model, Decoder))
            _write(new, converted, request)
            stored, own = _reopened(new, converted, request)
            same = check.compare_int8(check.watch(task.kind.predictor(stored, own, decoding)))
        found = Agreement(check.answers, same)
        if request.validation and isinstance(run, Replays):
            # The run's preprocessor knows more of its files than the export's.
            export = check.watch(task.kind.predictor(stored, data, decoding))
            found = with_validation(
                found, request.data, run, export, request.validation, not request.quantize
            )
        if not request.quantize and found.share < LEAST_SHARE:
            raise CheckFailed(
                f"the export disagrees with its run, so none was written: only {found.same:,} of "
                f"{found.answers:,} validation answers are the run's. "
                f"Use {option('format', 'savedmodel')}, or serve the run.",
                "export_agrees",
            )
        path = publish(new)
    notes = []
    if needs_plugin(task) and task.source != "built-in":
        notes.append(f"Lines are read and written by {task.origin.file.name}, so ship that too.")
    return Export(
        path, {name: ", ".join(one.names.arguments) for name, one in converted.items()}, notes, found
    )


def _protos(converted: Mapping[str, Converted]) -> dict[str, Any]:
    return {name: one.proto for name, one in converted.items() if one.proto is not None}


def _write(version: Path, converted: Mapping[str, Converted], request: Request) -> None:
    model, data, task = request.model, request.data, request.data.task
    (version / WEIGHTS).unlink(missing_ok=True)  # A session of the float graphs may still have it mapped.
    save_graphs(_protos(converted), version)
    save_assets(version, data.tokenizers, kept_fitted(data))
    manifest = ExportManifest(
        format=FORMAT,
        shapes=model.shapes,
        checksums=asset_checksums(version),
        columns=kept_columns(data),
        sources={"task": task.source},
        settings=kept_settings(request.settings, data),
        step=request.step,
        quantized=request.quantize,
        needs_plugin=needs_plugin(task),
        objective=task.objective if isinstance(task.objective, str) else None,
        graphs={name: one.names for name, one in converted.items()},
        limits=limits_of(model),
        longest_state=longest_state(model),
        copies=getattr(model, "copies", False),
        reads_padding=model.is_user_model,
        graph_checksums={file.name: checksum(file) for file in [*version.glob("*.onnx"), version / WEIGHTS]},
    )
    write_json(version / MANIFEST, manifest.model_dump(mode="json"))


def _reopened(version: Path, converted: Mapping[str, Converted], request: Request) -> tuple[Any, Any]:
    """The export's model and its preprocessor, from its own files. The graphs give any `outputs` too."""
    manifest = read_manifest(version)
    for name, one in converted.items():
        if one.outputs:
            manifest.graphs[name].results = (manifest.graphs[name].results, one.outputs)
    model = ExportedModel(version, manifest)
    try:
        model.load_graphs()
    except Exception as error:  # onnxruntime's classes have no other base in common.
        cause = str(error).replace(f"{version}/", "").splitlines()[0]
        advice = f"Use {option('format', 'savedmodel')}."
        raise InputError(f"onnxruntime cannot run this model: {cause} {advice}") from None
    assets = load_assets(version, manifest.checksums)
    return model, open_preprocessor(request.data.task, request.settings, *assets, manifest.columns)
