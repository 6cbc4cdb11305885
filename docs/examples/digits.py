"""Name the digit that is spoken in a WAV file. A training file's name begins with its digit."""

import wave
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from seqyard import Params, register

MELS = 2595 * np.log10(1 + np.fft.rfftfreq(256, 1 / 8000) / 700)  # Of each frequency, at 8 kHz
CENTERS = np.linspace(100, 2050, 24)
BANDS = np.maximum(0, 1 - np.abs(MELS[:, None] - CENTERS) / (CENTERS[1] - CENTERS[0]))  # [129, 24]


@cache
def spectrogram(path: str) -> Any:
    """`[T, 24]`: every 20 ms, each band's log-energy, from 1 at the loudest down to about -1."""
    with wave.open(path) as file:
        if file.getparams()[:3] != (1, 2, 8000):
            raise ValueError(f"{path} should be mono, with 16 bits and 8 kHz")
        sound = np.frombuffer(file.readframes(file.getnframes()), np.int16)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(sound, 128), 256)[::160]
    energy = np.abs(np.fft.rfft(frames * np.hanning(256))) ** 2 @ BANDS + 1
    return 1 + np.log10(energy / energy.max() + 1e-6) / 3


def padded(sounds: list[Any], noisy: bool) -> dict[str, Any]:
    lengths = np.array([len(sound) for sound in sounds])
    inputs = np.stack([np.pad(sound, [(0, lengths.max() - len(sound)), (0, 0)]) for sound in sounds])
    return {"inputs": inputs + noisy * np.random.normal(0, 0.15, inputs.shape), "seq_length": lengths}


@register("digits", files="several", parse=lambda line, params: spectrogram(line))
def input_fn(data_sources: list[str], params: Params, training: bool) -> Iterator[tuple[Any, Any]]:
    """Name a spoken digit."""
    paths = sorted(np.random.permutation(data_sources), key=lambda path: len(spectrogram(path)) // 8)
    for start in np.random.permutation(range(0, len(paths), params.batch_size)):
        batch = paths[start : start + params.batch_size]  # Of similar lengths, which saves padding
        yield padded([spectrogram(path) for path in batch], training), [int(Path(p).name[0]) for p in batch]
