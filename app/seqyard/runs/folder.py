"""The run folder. Nothing in it is ever run or unpickled; docs/reliability.md lists its files."""

import json
import os
import platform
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from seqyard.config.schema import Settings
from seqyard.config.validation import validate
from seqyard.config.yaml_text import dump_yaml, read_yaml
from seqyard.data.fingerprint import Fingerprint
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.plugin.registry import Source
from seqyard.runs.assets import Assets, asset_checksums, save_assets
from seqyard.runs.files import read_json, write_atomically, write_json, write_text
from seqyard.runs.migrations import upgraded_run, with_former_precision
from seqyard.spelling import option

FORMAT = 3
_PACKAGES = ("seqyard", "keras", "tensorflow", "tensorflow-cpu", "jax", "tensorboard", "numpy")
_RUNS, _LOCK = Path("runs"), "run.lock"


class Manifest(BaseModel):
    """`run.json`."""

    format: int
    shapes: Shapes
    checksums: dict[str, str] = {}
    data: dict[str, Fingerprint] = {}
    columns: dict[str, Any] = {}  # Those that were chosen in the training split's table
    own_data: dict[str, str] = {}  # For each split that was given as rows, its file in `data/`
    # Of the `task`, the `model` and a plugin's `optimizer`, as names may recur
    sources: dict[str, Source] = {}
    replaceable_task: bool = False  # All that a run without `sources` says of them


AnyManifest = TypeVar("AnyManifest", bound=Manifest)


def parse_manifest(file: Path, values: Any, schema: type[AnyManifest], of: str, newest: int) -> AnyManifest:
    """`values` are those of `file`. `of` is "run" or "export", and `newest` its present format."""
    number = values.get("format") if isinstance(values, dict) else None
    if isinstance(number, int) and number > newest:
        raise InputError(
            f"{file.parent} has {of} format {number}, and this Seqyard reads up to format {newest}. "
            "Upgrade Seqyard."
        )
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise InputError(f"the {of}'s file {file} is damaged: {where}: {fault['msg']}.") from None


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.tensorboard = path / "tensorboard"
        self.checkpoints = path / "checkpoints"
        self.data = path.absolute() / "data"
        self.calibration = path / "calibration"  # The first training of a refit, as a run of its own
        self.failures = path / "failures"
        self._manifest = path / "run.json"
        self._config = path / "config.yaml"
        self._metrics = path / "metrics.jsonl"
        self._lock: FileLock | None = None

    @classmethod
    def create(
        cls,
        path: Path | None,
        settings: Settings,
        manifest: Manifest,
        assets: Assets,
        rows: Path | None = None,
    ) -> "RunFolder":
        """A new, locked run at `path`, or else at the first free one of `runs/<task>`, `-2`, `-3`, ...

        `rows` is the folder that holds the files of `manifest.own_data`.
        """
        try:
            folder = cls(path or _new_folder(settings.task))
            require_unused(folder.path)
            folder.path.mkdir(parents=True, exist_ok=True)
            folder.lock()
            require_unused(folder.path)  # Another trainer may have come and gone.
            folder.checkpoints.mkdir(exist_ok=True)
            save_assets(folder.path, *assets)
            if rows and manifest.own_data:
                folder.keep_rows(rows)
            folder.write_settings(settings, manifest)
        except OSError as error:
            raise InputError(
                f"cannot create the run folder {path or 'runs'}: {error.strerror}. "
                f"Choose another with {option('run')}."
            ) from None
        return folder

    def exists(self) -> bool:
        return self._manifest.is_file()

    def lock(self) -> None:
        """Keeps other trainers out until `unlock`, or until this process ends in any way."""
        self._lock = FileLock(self.path / _LOCK, timeout=0.5)  # `is_locked` holds it for an instant.
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(f"{self.path} is being trained by another process.") from None
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}.") from None

    def is_locked(self) -> bool:
        """Whether a trainer is at work. A folder that cannot be written to counts as idle."""
        try:
            if (self.path / _LOCK).exists():
                with FileLock(self.path / _LOCK, blocking=False):
                    pass
        except Timeout:
            return True
        except OSError:
            pass
        return False

    def unlock(self) -> None:
        if self._lock:
            self._lock.release()

    def write_settings(self, settings: Settings, manifest: Manifest) -> None:
        """Writes the settings and then the manifest, with the libraries' versions and the checksums."""
        write_text(self._config, dump_yaml(self.located(settings, manifest).model_dump(mode="json")))
        found = {
            "versions": {"python": platform.python_version(), **library_versions()},
            "checksums": asset_checksums(self.path),
        }
        write_json(self._manifest, manifest.model_dump(mode="json") | found)

    def keep_rows(self, rows: Path) -> None:
        """Copies in the files that rows from Python were written to."""
        self.data.mkdir(exist_ok=True)
        for file in rows.iterdir():
            write_atomically(self.data / file.name, partial(shutil.copyfile, file))

    def manifest(self) -> Manifest:
        if not self.exists():
            inside = sorted(str(found.parent) for found in self.path.glob("*/run.json"))
            hint = f" Runs inside it: {', '.join(inside)}." if inside else ""
            cause = "it has no run.json" if self.path.exists() else "it does not exist"
            raise InputError(f"{self.path} is not a run folder: {cause}.{hint}")
        values = upgraded_run(read_json(self._manifest))
        return parse_manifest(self._manifest, values, Manifest, "run", FORMAT)

    def read(self) -> tuple[Settings, Manifest]:
        manifest = self.manifest()  # First, as it refuses a newer format.
        settings = with_former_precision(validate(Settings, read_yaml(self._config)))
        return self.located(settings, manifest), manifest

    def located(self, settings: Settings, manifest: Manifest) -> Settings:
        """With the data that the run holds itself where it is now, as the folder may have moved."""
        own = {split: f"{split}={self.data / Path(name).name}" for split, name in manifest.own_data.items()}
        return settings.model_copy(
            update={"data": tuple(own.get(entry.partition("=")[0], entry) for entry in settings.data)}
        )

    def log(self, record: Mapping[str, Any]) -> None:
        with self._metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")

    def records(self) -> list[dict[str, Any]]:
        """What was logged, but for any line that a kill cut short."""
        records = []
        for line in self._metrics.read_bytes().splitlines() if self._metrics.exists() else []:
            with suppress(ValueError):
                records.append(json.loads(line))
        return records

    def held_out_figures(self) -> dict[str, Any]:
        """For a refit, the last validation of its first training, if it had one."""
        validations = [
            record for record in RunFolder(self.calibration).records() if record["split"] == "valid"
        ]
        return {
            key: value
            for last in validations[-1:]
            for key, value in last.items()
            if key not in ("step", "split")
        }

    def rewind_log(self, step: int, validation_due: bool) -> list[dict[str, Any]]:
        """Drops what was logged after `step`, and its validation if that is due again. Returns the rest."""
        last = {"train": step, "valid": step - validation_due, "stop": step - validation_due}
        records = [record for record in self.records() if record["step"] <= last[record["split"]]]
        if self._metrics.exists():
            write_text(self._metrics, "".join(json.dumps(record) + "\n" for record in records))
        return records


def library_versions() -> dict[str, str]:
    return {d.name: d.version for name in _PACKAGES for d in metadata.distributions(name=name)}


def require_valid_name(path: Path) -> None:
    """TensorBoard and the run's own files hold its name as UTF-8."""
    try:
        os.fsencode(path).decode()
        path.exists()
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "its name is not UTF-8"
        raise InputError(
            f"cannot use the run folder {str(path)[:80]!r}: {cause}. Choose another with {option('run')}."
        ) from None


def require_unused(path: Path) -> None:
    """A folder counts as unused if a trainer was killed before it had written the manifest."""
    require_valid_name(path)
    if RunFolder(path).exists():
        raise InputError(
            f"the run {path} already exists. "
            f"Add {option('resume', True)} to continue it, or choose another {option('run')}."
        )
    if not path.exists() or ((path / _LOCK).exists() and not any(path.glob("checkpoints/*"))):
        return
    if not path.is_dir() or any(path.iterdir()):
        raise InputError(
            f"{path} already exists and is not an empty folder. Choose another with {option('run')}."
        )


def newest_run(task: str) -> Path | None:
    """The last of `runs/<task>`, `runs/<task>-2`, ..."""
    names = (re.fullmatch(rf"{re.escape(task)}(?:-(\d+))?", path.name) for path in _RUNS.glob("*/"))
    numbered = {int(name[1] or 1): _RUNS / name[0] for name in names if name}
    return numbered[max(numbered)] if numbered else None


def _new_folder(name: str) -> Path:
    _RUNS.mkdir(exist_ok=True)
    for number in count(1):
        path = _RUNS / (name if number == 1 else f"{name}-{number}")
        try:
            path.mkdir()
        except FileExistsError:
            continue
        break
    return path
