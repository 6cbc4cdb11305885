"""Transcribe several spoken digits in a row. CTC learns where each is, so the labels need no times."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from seqyard import Params, register

from .digits import padded, spectrogram  # type: ignore[import-not-found]


def joined(paths: Any) -> Any:
    """Three frames make one step, which is still several steps for each digit."""
    frames = np.concatenate([spectrogram(path) for path in paths])
    return np.pad(frames, [(0, -len(frames) % 3), (0, 0)], "edge").reshape(-1, 3 * frames.shape[1])


@register("joined_digits", files="several", objective="ctc", parse=lambda line, params: joined(line.split()))
def input_fn(data_sources: list[str], params: Params, training: bool) -> Callable[[Any], tuple[Any, Any]]:
    """Transcribe one to four spoken digits."""
    paths = np.array(data_sources)

    def next_batch(rng: np.random.Generator) -> tuple[Any, Any]:
        rows = rng.choice(paths, (params.batch_size, rng.integers(1, 5)))
        digits = [[int(Path(path).name[0]) for path in row] for row in rows]  # [B, U]; -1 would pad a row.
        return padded(list(map(joined, rows)), training), digits

    return next_batch
