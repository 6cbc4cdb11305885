"""`Run.export`: its options, and the choice of a format."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqyard.errors import InputError
from seqyard.export.contents import kept_model
from seqyard.export.formats import Export, Format, Request, find_format
from seqyard.lazy import backend
from seqyard.runs.loaded import LoadedRun
from seqyard.runs.settings import Data, data_entries
from seqyard.spelling import option, set_option

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel


def require_export_options(format: str, quantize: str | None, data: Data) -> Format:
    if quantize not in (None, "int8"):
        raise InputError(f"quantize should be 'int8'; found {quantize!r}.")
    given = {"quantize": quantize, "data": not isinstance(data, tuple | list) or data}
    return find_format(format, [option for option, value in given.items() if value])


def export_run(
    run: LoadedRun, folder: str | PathLike[str], format: str, quantize: str | None, data: Data
) -> Export:
    run.refuse_export("exported")
    chosen = require_export_options(format, quantize, data)
    if chosen.needs_tensorflow and not backend.ON_TENSORFLOW:
        raise InputError(f"{chosen.title} needs KERAS_BACKEND=tensorflow, which opens this run as it is.")
    if run.settings.decoding.min_probability is not None and "min_probability" not in chosen.options:
        raise InputError(
            f"{chosen.title} never abstains, and this run has decoding.min_probability. Export it with "
            f"{option('format', 'onnx')}, or with {set_option({'decoding.min_probability': None})}."
        )
    batches: Sequence[Any] = []
    dataset, notes = run.dataset(), []
    if "data" in chosen.options:
        with data_entries(data, "valid") as (entries, _):
            try:
                validation = run.dataset("valid", entries)
                dataset, batches = validation, validation.evaluation_batches("valid")
            except InputError as error:
                if entries:
                    raise
                notes.append(
                    f"To check it on examples too, give {option('data', metavar='FILE')}. "
                    f"The run's cannot be read: {error}"
                )
    target = Path(folder).expanduser()
    export = chosen.write(
        Request(_to_ship(run.model), dataset, run.settings, run.step, target, quantize, batches)
    )
    export.notes.extend(notes)
    return export


def _to_ship(model: "SequenceModel") -> "SequenceModel":
    """In float32, as most CPUs are very slow in 16 bits, with its adapters merged, and with no path."""
    from seqyard.models.pretrained.lora import merged_values, without_adapters

    config = model.get_config()
    wanted = config | {"precision": "float32", "model": without_adapters(kept_model(config["model"]))}
    if wanted == config:
        return model
    copy = model.from_config(wanted)
    for weight, value in zip(copy.weights, merged_values(model), strict=True):
        weight.assign(value)
    return copy
