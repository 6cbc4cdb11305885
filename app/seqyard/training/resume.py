"""Making sure that a resumed run is the run that was stopped, and that a cluster trains one run."""

import json
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from seqyard.config.layers import flattened
from seqyard.config.schema import BoardSettings, Settings
from seqyard.data.fingerprint import Fingerprint
from seqyard.errors import InputError
from seqyard.kinds.dataset import Dataset
from seqyard.runs.folder import RunFolder
from seqyard.runs.migrations import warn_if_data_unrecorded
from seqyard.runs.stored import StoredRun
from seqyard.spelling import option
from seqyard.training.distributed.cluster import Cluster

_STEPS = "training.steps"
# The data may move, since it is recognised by its content, and the run may move to other hardware.
_FREE = (
    "data",
    _STEPS,
    *(f"board.{key}" for key in BoardSettings.model_fields),
    *(f"training.{key}" for key in ("epochs", "devices", "accumulate", "precision", "tf32", "deterministic")),
)


def require_same_settings(folder: RunFolder, stored: Settings, asked: Settings) -> None:
    then, now = (dict(flattened(settings.model_dump(mode="json"))) for settings in (stored, asked))
    keys = ["task"] if stored.task != asked.task else [key for key in then | now if not _is_free(key)]
    lines = [
        f"  {key}: {_shown(then, key)} in the run, {_shown(now, key)} now"
        for key in keys
        if then.get(key) != now.get(key)
    ]
    if not lines and now[_STEPS] < then[_STEPS]:
        lines = [f"  {_STEPS}: {then[_STEPS]} in the run, {now[_STEPS]} now; it may only grow"]
    if lines:
        raise InputError(_refusal(folder, "settings", lines))


def require_same_data(run: StoredRun, data: Dataset, read_again: Callable[[], Dataset]) -> None:
    """`data` has been prepared."""
    folder, stored = run.folder, run.manifest.data
    warn_if_data_unrecorded(folder.path, stored)
    now = data.fingerprints
    changed = [name for name in stored if now.get(name) != stored[name] and not name.startswith("test")]
    if not changed:
        return
    again = read_again()
    again.prepare()
    if lines := [
        _difference(data, name, stored[name])
        for name in changed
        if again.fingerprints.get(name) == now.get(name)
    ]:
        raise InputError(_refusal(folder, "data", lines))
    warnings.warn(
        f"the task '{data.task.name}' gives other data each time, so the run will not continue exactly. "
        "Draw from the `rng` argument, `random` or `np.random`, which are seeded.",
        stacklevel=1,
    )


def require_one_run(cluster: Cluster, settings: Settings, data: Dataset, resumes: bool) -> None:
    """All workers of a cluster have been asked for the same run. `data` has been prepared."""
    own = {
        "whether there is a run to resume": resumes,
        **{key: value for key, value in flattened(settings.model_dump(mode="json")) if key != "data"},
        **{
            f"the {name} data": f"{found.size} ({found.sha256[:8]})"
            for name, found in data.fingerprints.items()
            if not name.startswith("test")
        },
    }
    chiefs, *others = cluster.gather(own)
    for number, other in enumerate(others, 2):
        if lines := [
            f"  {key}: {_shown(chiefs, key)} on the chief, {_shown(other, key)} on the other"
            for key in chiefs | other
            if chiefs.get(key) != other.get(key)
        ]:
            heading = f"the chief and worker {number} of {cluster.size} would not train the same run:"
            advice = "Each needs the same command, plugin and data, and to resume, the run folder in sight."
            raise InputError("\n".join([heading, *lines, advice]))


def _is_free(key: str) -> bool:
    return key in _FREE or key.startswith("training.callbacks.")


def _shown(values: Mapping[str, Any], key: str) -> str:
    return json.dumps(values[key], ensure_ascii=False) if key in values else "not set"


def _difference(data: Dataset, name: str, then: Fingerprint) -> str:
    split, _, part = name.partition(" ")
    source = ", ".join(data.files_of(split)) or f"made by {data.task.origin}"
    size = data.fingerprints[name].size if name in data.fingerprints else "none"
    now = "as many but with other content" if size == then.size else size
    return f"  the {split} {part or 'split'} ({source}): {then.size} in the run, {now} now"


def _refusal(folder: RunFolder, other: str, differences: list[str]) -> str:
    advice = f"To start from its weights instead, choose another {option('run')} and set training.init_from."
    return "\n".join([f"cannot resume {folder.path} with other {other}:", *differences, advice])
