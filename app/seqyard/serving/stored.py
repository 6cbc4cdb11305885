"""An ONNX export's folder. Like a run's it holds data only; docs/export.md lists its files."""

from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from seqyard.config.schema import Settings
from seqyard.errors import InputError
from seqyard.models.limits import Limits
from seqyard.runs.files import checksum, read_json
from seqyard.runs.folder import Manifest, RunFolder, parse_manifest
from seqyard.spelling import option

# Format 1 divides whole numbers toward zero. Formats 1 and 2 have the beam search of pairs in their graphs.
FORMAT = 3
MANIFEST, WEIGHTS = "export.json", "weights.bin"


class GraphNames(BaseModel):
    """The names of a stored graph's inputs and outputs."""

    arguments: list[str]  # An input's name is that of its argument, and then its place within it.
    results: Any  # The outputs' names, nested as the function returns them
    in_place: dict[str, str] = {}  # Outputs that are written into the array of an input, and those inputs


class ExportManifest(Manifest):
    """`export.json`. Its `format` counts exports, not runs."""

    settings: Settings
    step: int
    quantized: str | None
    needs_plugin: bool  # Whether answering takes any of the task's own code
    objective: str | None
    graphs: dict[str, GraphNames]
    limits: Limits
    longest_state: int | None
    copies: bool
    reads_padding: bool
    graph_checksums: dict[str, str]


def version_numbers(folder: Path) -> list[int]:
    return sorted(int(path.name) for path in folder.iterdir() if path.name.isdecimal())


def version_of(run: Any) -> int | None:
    return int(run.path.name) if run.is_export and run.path.name.isdecimal() else None


def model_name(run: Any) -> str:
    """Its folder's, which all of an export's versions share."""
    path = Path(run.path).absolute()
    return (path if version_of(run) is None else path.parent).name.encode(errors="replace").decode()


def export_at(place: str | PathLike[str]) -> Path | None:
    """The version that `DIR` or `DIR/N` names, or None if the place holds no export."""
    path = Path(place).expanduser()
    try:
        if not path.is_dir() or RunFolder(path).exists():
            return None
        if not (path / MANIFEST).exists() and (numbers := version_numbers(path)):
            path /= str(numbers[-1])
        if (path / "saved_model.pb").exists():
            raise InputError(
                f"{path} is a SavedModel, which is for TensorFlow Serving. Give its run, or an export that "
                f"was made with {option('format', 'onnx')}."
            )
        return path if (path / MANIFEST).exists() or (path / WEIGHTS).exists() else None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None


def read_manifest(version: Path) -> ExportManifest:
    """Also checks the graphs and the weights, as a changed byte in those would only change the answers."""
    manifest = parse_manifest(
        version / MANIFEST, read_json(version / MANIFEST), ExportManifest, "export", FORMAT
    )
    for name, wanted in manifest.graph_checksums.items():
        if not (version / name).is_file() or checksum(version / name) != wanted:
            raise InputError(f"{version / name} is missing or damaged. Copy the export again, whole.")
    return manifest
