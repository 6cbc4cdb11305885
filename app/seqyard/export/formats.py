"""The table of export formats, and what their writers take and return."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from seqyard.config.schema import Settings
from seqyard.errors import InputError
from seqyard.export.agreement import Agreement
from seqyard.kinds.dataset import Dataset
from seqyard.spelling import option
from seqyard.startup import require_extra

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel


class Request(NamedTuple):
    """What a writer is given."""

    model: "SequenceModel"
    data: Dataset
    settings: Settings
    step: int
    folder: Path
    quantize: str | None = None
    validation: Sequence[Any] = ()  # Batches to check the export on


@dataclass(frozen=True)
class Export:
    """What `Run.export` wrote.

    Attributes:
        path: the new version's folder, or for transformers the folder that was given.
        signatures: what each of its functions takes and gives. For transformers, `model` names its class.
        notes: what else is needed to use it.
        check: how its answers compare with the run's.
    """

    path: Path
    signatures: dict[str, str]
    notes: list[str]
    check: Agreement


class Format(NamedTuple):
    title: str  # For messages
    module: str  # Its `write` is the writer. It is imported late, as it loads TensorFlow.
    options: tuple[str, ...] = ()  # Those of `Run.export` that it takes, and whether it can abstain
    extra: str | None = None  # pip's extra that it needs
    libraries: tuple[str, ...] = ()  # What the extra installs
    needs_tensorflow: bool = True

    @property
    def write(self) -> Callable[[Request], Export]:
        return import_module(self.module).write  # type: ignore[no-any-return]


FORMATS = {
    "savedmodel": Format("a SavedModel", "seqyard.export.savedmodel.writer"),
    "onnx": Format(
        "an ONNX export",
        "seqyard.export.onnx.writer",
        ("quantize", "data", "min_probability"),
        "onnx",
        ("tf2onnx", "onnxruntime"),
    ),
    "transformers": Format(
        "a transformers folder",
        "seqyard.export.transformers.writer",
        extra="pretrained",
        libraries=("safetensors",),
        needs_tensorflow=False,
    ),
}


def find_format(name: str, options: Sequence[str]) -> Format:
    """Raises `InputError` unless that format exists, takes those options and is installed."""
    if not (found := FORMATS.get(name)):
        raise InputError(f"the format should be {' or '.join(map(repr, FORMATS))}; found {name!r}.")
    for given in options:
        if given not in found.options:
            takers = (option("format", other) for other in FORMATS if given in FORMATS[other].options)
            raise InputError(f"{option(given)} is for {' or '.join(takers)}.")
    if found.extra:
        require_extra(found.extra, found.title, *found.libraries)
    return found
