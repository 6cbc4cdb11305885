"""Writing an ONNX export, which is published only once it has answered as its run does."""

from pathlib import Path
from typing import Any

from seqyard.backend import without_cudnn
from seqyard.config.schema import Settings
from seqyard.errors import CheckFailed, InputError
from seqyard.export.agreement import LEAST_SHARE, Agreement, with_validation
from seqyard.export.contents import kept_columns, kept_fitted, kept_settings, needs_plugin
from seqyard.export.edge_cases import edge_cases
from seqyard.export.edge_check import EdgeCheck
from seqyard.export.formats import Export, Request
from seqyard.export.onnx.graphs import Converter, save_graphs
from seqyard.export.onnx.int8 import quantize
from seqyard.export.onnx.watched import WatchedModel
from seqyard.export.versions import draft_in, publish
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.predictor import Predictor
from seqyard.kinds.registry import open_preprocessor
from seqyard.models.base import SequenceModel
from seqyard.runs.assets import asset_checksums, load_assets, save_assets
from seqyard.runs.files import checksum, write_json
from seqyard.serving.stored import FORMAT, MANIFEST, WEIGHTS, ExportManifest, read_manifest


def write(request: Request) -> Export:
    """It is checked on made-up inputs, in floats first, and then on any `validation` batches."""
    model, data, settings, step, folder, quantized, validation = request
    task = data.task
    predictor = task.kind.predictor(model, data.preprocessor, settings.decoding)
    with draft_in(folder) as new, without_cudnn(model):
        new.mkdir()
        converted = Converter(predictor)
        edges = edge_cases(predictor, settings.decoding, converted.functions)
        check = EdgeCheck(edges, edges.cases())

        def written(precision: str | None) -> tuple[Predictor, WatchedModel]:
            _write(new, converted, model, data, settings, step, precision)
            return _reopened(new, converted, data, settings)

        exported, stand_in = written(None)
        same = check.compare_onnx(exported, stand_in)
        if quantized:
            for proto in converted.protos.values():
                quantize(proto)
            exported, stand_in = written(quantized)
            same = check.compare_int8(exported, stand_in)
        found = Agreement(check.answers, same)
        if validation:  # The run's dataset knows more of its files than the export's.
            exported = task.kind.predictor(stand_in, data.preprocessor, settings.decoding)
            found = with_validation(found, data, predictor, exported, validation, not quantized)
        if not quantized and found.share < LEAST_SHARE:
            raise CheckFailed(
                f"the export disagrees with its run, so none was written: only {found.same:,} of "
                f"{found.answers:,} validation answers are the run's. Use --format savedmodel, or serve "
                "the run.",
                "export_agrees",
            )
        path = publish(new)
    needs_file = needs_plugin(task) and task.source != "built-in"
    notes = (
        [f"Lines are read and written by {task.origin.file.name}, so ship that too."] if needs_file else []
    )
    return Export(
        path, {name: ", ".join(graph.arguments) for name, graph in converted.graphs.items()}, notes, found
    )


def _write(
    version: Path,
    converted: Converter,
    model: SequenceModel,
    data: Dataset,
    settings: Settings,
    step: int,
    quantized: str | None,
) -> None:
    task = data.task
    (version / WEIGHTS).unlink(missing_ok=True)  # A session of the float graphs may still have it mapped.
    save_graphs(converted.protos, version)
    save_assets(version, data.tokenizers, kept_fitted(data))
    manifest = ExportManifest(
        format=FORMAT,
        shapes=model.shapes,
        checksums=asset_checksums(version),
        columns=kept_columns(data),
        sources={"task": task.source},
        settings=kept_settings(settings, data),
        step=step,
        quantized=quantized,
        needs_plugin=needs_plugin(task),
        objective=task.objective if isinstance(task.objective, str) else None,
        graphs=converted.graphs,
        limits=model.input_limits(),
        longest_state=model.longest_state,
        copies=getattr(model, "copies", False),
        reads_padding=model.autograph,
        graph_checksums={file.name: checksum(file) for file in [*version.glob("*.onnx"), version / WEIGHTS]},
    )
    write_json(version / MANIFEST, manifest.model_dump(mode="json"))


def _reopened(
    version: Path, converted: Converter, data: Dataset, settings: Settings
) -> tuple[Predictor, WatchedModel]:
    """The export's predictor and its stand-in for the model, from the export's own files."""
    manifest, task = read_manifest(version), data.task
    stand_in: Any = WatchedModel(version, manifest, converted.watched)
    try:
        stand_in.load_graphs()
    except Exception as error:  # onnxruntime's classes have no other base in common.
        cause = str(error).replace(f"{version}/", "").splitlines()[0]
        raise InputError(f"onnxruntime cannot run this model: {cause} Use --format savedmodel.") from None
    own = open_preprocessor(task, settings, *load_assets(version, manifest.checksums), manifest.columns)
    return task.kind.predictor(stand_in, own, settings.decoding), stand_in
