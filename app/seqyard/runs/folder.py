"""The run folder. It holds data only, never code or a pickle; docs/architecture.md lists its files."""

import json
import platform
from collections.abc import Mapping
from dataclasses import asdict
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

from seqyard.config.schema import Settings, validate
from seqyard.config.yaml_text import dump_yaml, read_yaml
from seqyard.errors import InputError
from seqyard.runs.files import read_json, write_json
from seqyard.runs.tokenizers import load_tokenizers, save_tokenizers
from seqyard.tasks.shapes import Shapes
from seqyard.text.splitter import Tokenizer

FORMAT = 1
_PACKAGES = ("seqyard", "keras", "tensorflow", "tensorboard", "numpy")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.tensorboard = path / "tensorboard"
        self.checkpoints = path / "checkpoints"
        self.failures = path / "failures"
        self._manifest = path / "run.json"
        self._config = path / "config.yaml"

    @classmethod
    def create(
        cls, path: Path | None, settings: Settings, shapes: Shapes, tokenizers: Mapping[str, Tokenizer]
    ) -> "RunFolder":
        """A new run at `path`, or else at the first free one of `runs/<task>`, `runs/<task>-2`, ..."""
        try:
            folder = cls(path or _new_folder(Path("runs"), settings.task))
            require_unused(folder.path)
            folder.checkpoints.mkdir(
                parents=True
            )  # Fails for the second of two trainers that start together.
        except OSError as error:
            raise InputError(
                f"cannot create the run folder {path or 'runs'}: {error.strerror}. Choose another with --run."
            ) from None
        folder._config.write_text(dump_yaml(settings.model_dump(mode="json")), encoding="utf-8")
        if tokenizers:
            save_tokenizers(folder.path, tokenizers)
        versions = {d.name: d.version for name in _PACKAGES for d in metadata.distributions(name=name)}
        manifest = {
            "format": FORMAT,
            "versions": {"python": platform.python_version(), **versions},
            "shapes": asdict(shapes),
        }
        write_json(folder._manifest, manifest)
        return folder

    def read(self) -> tuple[Settings, Shapes, dict[str, Tokenizer]]:
        if not self._manifest.is_file():
            inside = sorted(str(found.parent) for found in self.path.glob("*/run.json"))
            hint = f" Runs inside it: {', '.join(inside)}." if inside else ""
            cause = "it has no run.json" if self.path.exists() else "it does not exist"
            raise InputError(f"{self.path} is not a run folder: {cause}.{hint}")
        manifest = read_json(self._manifest)
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{self.path} has run format {manifest['format']}, and this Seqyard reads up to format "
                f"{FORMAT}. Upgrade Seqyard."
            )
        shapes = Shapes(**manifest["shapes"])
        tokenizers = {} if shapes.kind == "examples" else load_tokenizers(self.path)
        return validate(Settings, read_yaml(self._config)), shapes, tokenizers

    def log(self, record: Mapping[str, Any]) -> None:
        with (self.path / "metrics.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")


def require_unused(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists and is not an empty folder. Choose another with --run.")


def _new_folder(parent: Path, name: str) -> Path:
    parent.mkdir(exist_ok=True)
    for number in count(1):
        path = parent / (name if number == 1 else f"{name}-{number}")
        try:
            path.mkdir()
        except FileExistsError:
            continue
        break
    return path
