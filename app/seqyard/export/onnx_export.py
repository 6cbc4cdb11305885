"""Writing an ONNX export, which is published only once it has answered as its run does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from seqyard.config.schema import Settings
from seqyard.errors import CheckFailed, InputError
from seqyard.export.agreement import LEAST_SHARE, agreement
from seqyard.export.int8 import quantize
from seqyard.export.onnx_graphs import Converter, save_graphs
from seqyard.export.versions import Export, draft_in, publish
from seqyard.kinds.dataset import Dataset
from seqyard.models.base import SequenceModel
from seqyard.plugin.params import TableParams
from seqyard.plugin.task import Task
from seqyard.runs.files import checksum, write_json
from seqyard.runs.fitted import fitted_checksums, save_fitted
from seqyard.runs.tokenizers import save_tokenizers, tokenizer_checksums
from seqyard.serving.model import ExportedModel
from seqyard.serving.stored import FORMAT, MANIFEST, WEIGHTS, ExportManifest, read_manifest


def export(
    model: SequenceModel,
    data: Dataset,
    settings: Settings,
    step: int,
    validation: Sequence[Any],
    folder: Path,
    quantized: str | None,
) -> Export:
    """With no `validation` batches, it checks only that the graphs load."""
    task = data.task
    predictor = task.kind.predictor(model, data, settings.decoding)
    with draft_in(folder) as new:
        new.mkdir()
        converted = Converter(predictor)
        for proto in converted.protos.values() if quantized else ():
            quantize(proto)
        save_graphs(converted.protos, new)
        if task.kind.has_vocabulary:
            save_tokenizers(new, data.tokenizers)
        save_fitted(new, data.fitted)
        manifest = ExportManifest(
            format=FORMAT,
            shapes=model.shapes,
            checksums=tokenizer_checksums(new) | fitted_checksums(new),
            columns=data.log.columns,
            sources={"task": task.source},
            settings=_for_answering(settings, data),
            step=step,
            quantized=quantized,
            needs_plugin=_needs_plugin(task),
            objective=task.objective if isinstance(task.objective, str) else None,
            graphs=converted.graphs,
            limits=model.input_limits(),
            longest_state=model.longest_state,
            copies=getattr(model, "copies", False),
            reads_padding=model.autograph,
            graph_checksums={file.name: checksum(file) for file in [*new.glob("*.onnx"), new / WEIGHTS]},
        )
        write_json(new / MANIFEST, manifest.model_dump(mode="json"))
        exported = task.kind.predictor(_reopened(new), data, settings.decoding)
        found = agreement(predictor, exported, validation, not quantized) if validation else None
        if found and not quantized and found.share < LEAST_SHARE:
            raise CheckFailed(
                f"the export disagrees with its run, so none was written: only {found}. "
                "Use --format savedmodel, or serve the run.",
                "export_agrees",
            )
        path = publish(new)
    needs_file = manifest.needs_plugin and task.source != "built-in"
    notes = (
        [f"Lines are read and written by {task.origin.file.name}, so ship that too."] if needs_file else []
    )
    result = Export(
        path, {name: ", ".join(graph.arguments) for name, graph in manifest.graphs.items()}, notes
    )
    result.check = found
    return result


def _reopened(version: Path) -> ExportedModel:
    model = ExportedModel(version, read_manifest(version))
    try:
        model.load_graphs()
    except Exception as error:  # onnxruntime's classes have no other base in common.
        cause = str(error).replace(f"{version}/", "").splitlines()[0]
        raise InputError(f"onnxruntime cannot run this model: {cause} Use --format savedmodel.") from None
    return model


def _needs_plugin(task: Task) -> bool:
    has_code = task.parse or task.format or not isinstance(task.objective, str | None)
    is_own_kind = not type(task.kind).__module__.startswith("seqyard.kinds.")
    return bool(has_code or is_own_kind or task.source == "built-in")


def _for_answering(settings: Settings, data: Dataset) -> Settings:
    """With every parameter that answering reads, so that no later default changes it, and with no path."""
    params = data.params.model_dump(mode="json")
    if not _needs_plugin(data.task):
        layout = TableParams.model_fields if isinstance(data.params, TableParams) else {}
        params = {name: params[name] for name in data.task.kind.params.model_fields | layout}
    is_folder = settings.pretrained and Path(settings.pretrained).is_absolute()
    return settings.model_copy(
        update={
            "data": (),
            "params": params,
            "pretrained": Path(settings.pretrained or "").name if is_folder else settings.pretrained,
            "training": settings.training.model_copy(update={"init_from": None, "embeddings": {}}),
        }
    )
