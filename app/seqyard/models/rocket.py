"""A label for a numeric sequence, from random convolutions under one linear layer (Dempster et al. 2020-22).

    z[t] = sum over j of w[j] x[t + (j - 4) d]        feature = the share of steps at which z[t] > threshold

The kernels w are never trained. Half of them read the sequence and half its differences, at dilations d
from 1 to an eighth of its length. Each share is taken over all the steps, and over the start, middle and end.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops
from pydantic import PositiveInt

from seqyard.backend import Tensor, scan
from seqyard.config.schema import Options
from seqyard.data.batch import Array, Batch
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.layers.core import Linear, real_steps
from seqyard.models.registry import register_model

_OFFSETS = np.arange(-4, 5, dtype=np.int32)  # Of a kernel's taps
_PEAKS = np.array([0, 0.5, 1], np.float32)  # Of the triangular windows, as shares of the length
_MOST_MIXED = 9  # Channels that one kernel reads
_SAMPLED_STEPS = 1024
# `z > threshold` is a steep ramp and no step, so that two engines' rounding cannot flip it. These are its
# half width as a share of z's spread, and the least that it may be, as a share of the input's.
_RAMP, _LEAST_RAMP = 0.02, 5e-4


class RocketSettings(Options):
    dilations: PositiveInt = 12
    kernels: PositiveInt = 96  # For each dilation, of the sequence and again of its differences
    thresholds: PositiveInt = 3  # For each kernel


@register_model("rocket")
class Rocket(SequenceModel):
    Settings = RocketSettings
    kinds = ("series",)

    def __init__(self, shapes: Shapes, settings: RocketSettings) -> None:
        super().__init__(shapes, settings)
        widest = max(1, (shapes.more["usual_steps"] - 1) / (len(_OFFSETS) - 1))
        dilations = (widest ** np.linspace(0, 1, settings.dilations) + 1e-9).astype(np.int32)
        self._dilations = np.tile(dilations, 2)  # [G]
        self._views = np.repeat(np.arange(2, dtype=np.int32), len(dilations))  # 1 for the differences
        groups, kernels, thresholds = len(self._dilations), settings.kernels, settings.thresholds
        self._count = groups * (1 + len(_PEAKS)) * thresholds * kernels

        def fixed(name: str, *shape: int, start: str = "random_normal") -> Any:
            return self.add_weight(shape, start, trainable=False, name=name)

        self.kernels = fixed("kernels", groups, len(_OFFSETS) * (shapes.features or 1), kernels)
        self.thresholds = fixed("thresholds", groups, thresholds, kernels)
        self.center = fixed("center", self._count, start="zeros")
        self.scale = fixed("scale", self._count, start="ones")
        self.head = Linear(math.prod(shapes.output or ()))

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        outputs = self.head((self.fixed_features(features) - self.center) * self.scale)
        return ops.reshape(outputs, (-1, *(self.shapes.output or ()))), ()

    def fixed_features(self, features: Features) -> Tensor:
        """`[B, F]`, from -1 to 1. It takes one dilation at a time, which keeps the memory small."""
        x, lengths = features["inputs"], features["seq_length"]
        batch, steps, channels = ops.shape(x)[0], ops.shape(x)[1], self.shapes.features or 1
        real, t = real_steps(x, lengths), ops.arange(steps, dtype="int32")
        changes = x - ops.take(x, ops.maximum(t - 1, 0), axis=1)
        views = [ops.where(real[..., None], view, 0.0) for view in (x, changes)]
        both = ops.concatenate([*views, ops.zeros_like(x[:, :1])], axis=1)  # [B, 2T + 1, C]
        windows = _windows(real, lengths)
        kernels, thresholds = map(ops.convert_to_tensor, (self.kernels, self.thresholds))
        width = self.settings.thresholds * self.settings.kernels

        def shares(_: Tensor, group: Tensor) -> Tensor:
            dilation, view, kernel, threshold = (
                ops.take(values, group, axis=0)
                for values in (self._dilations, self._views, kernels, thresholds)
            )
            places = t[:, None] + dilation * _OFFSETS  # [T, 9]
            places = ops.where((places >= 0) & (places < steps), places + view * steps, 2 * steps)
            taps = ops.reshape(ops.take(both, places, axis=1), (-1, len(_OFFSETS) * channels))
            above = ops.clip(ops.matmul(taps, kernel)[:, None] - threshold, -1, 1)  # [B * T, Q, K]
            return ops.matmul(windows, ops.reshape(above, (batch, steps, width)))

        first = ops.zeros((batch, 1 + len(_PEAKS), width))
        found = scan(shares, first, ops.arange(len(self._dilations), dtype="int32"))  # [G, B, W, Q * K]
        return ops.reshape(ops.transpose(found, (1, 0, 2, 3)), (-1, self._count))

    def fit_features(self, batches: Sequence[Batch], rng: np.random.Generator) -> None:
        """Draws the kernels. Their thresholds are quantiles of what they give on `batches`."""
        sequences = [x[:length] for b in batches for x, length in zip(b.inputs, b.seq_length, strict=True)]
        views = [sequences, [np.diff(x, axis=0, prepend=x[:1]) for x in sequences]]
        count, levels = self.settings.kernels, self.settings.thresholds
        kernels, thresholds = [], []
        for view, dilation in zip(self._views, self._dilations, strict=True):
            taps = _sampled_taps(views[view], dilation, rng)
            kernel = _random_kernels(count, sequences[0].shape[1], 0 if view else count // 8, rng)
            z = np.sort(taps @ kernel, axis=0)  # [N, K]
            spread = z[3 * len(z) // 4] - z[len(z) // 4]
            ramp = np.maximum(_RAMP * spread, _LEAST_RAMP * (taps.std() or 1))
            shares = (np.arange(levels)[:, None] + rng.random((levels, count))) / levels
            kernels.append(kernel / ramp)
            thresholds.append(np.take_along_axis(z, (shares * len(z)).astype(int), axis=0) / ramp)
        self.kernels.assign(np.stack(kernels))
        self.thresholds.assign(np.stack(thresholds))

    def emphases(self) -> tuple[Array, list[list[float]]]:
        """Either view may matter more, and so may the whole sequence more than its parts."""
        is_part = np.arange(1 + len(_PEAKS)) > 0
        groups = (2 * self._views[:, None] + is_part).repeat(self.settings.thresholds * self.settings.kernels)
        return groups, [
            np.outer([1 - changes, changes], [whole, 1 - whole]).ravel().tolist()
            for changes in (0.5, 0.15, 0.85)
            for whole in (0.25, 0.8)
        ]

    def set_head(self, center: Array, scale: Array, kernel: Array, bias: Array) -> None:
        weights = self.center, self.scale, self.head.kernel, self.head.bias
        for weight, values in zip(weights, (center, scale, kernel, bias), strict=True):
            weight.assign(values.astype(np.float32))


def _windows(real: Tensor, lengths: Tensor) -> Tensor:
    """`[B, W, T]`: weights that sum to 1 over each row's own steps."""
    steps = ops.cast(ops.arange(ops.shape(real)[1], dtype="int32"), "float32")
    along = (steps + 0.5) / ops.cast(ops.maximum(lengths, 1), "float32")[:, None]  # [B, T]
    triangles = ops.relu(1 - 2 * ops.abs(along[:, None] - _PEAKS[:, None]))
    weights = ops.concatenate([ops.ones_like(along[:, None]), triangles], axis=1)
    weights = ops.where(real[:, None], weights, 0.0)
    return weights / ops.maximum(ops.sum(weights, axis=2, keepdims=True), 1e-6)


def _random_kernels(count: int, channels: int, of_level: int, rng: np.random.Generator) -> Array:
    """`[9 * C, K]`, each over a signed sum of a few channels. All but `of_level` are blind to the level."""
    taps = rng.normal(size=(len(_OFFSETS), count))
    taps[:, of_level:] -= taps[:, of_level:].mean(axis=0)
    taps[:, :of_level] = np.abs(_OFFSETS[:, None]) <= rng.choice([0, 1, 4], of_level)
    mixed = (min(channels, _MOST_MIXED) + 1) ** rng.random(count)
    is_read = rng.random((channels, count)).argsort(axis=0) < mixed.astype(int)
    kernels = (taps[:, None] * is_read * rng.choice([-1, 1], is_read.shape)).reshape(-1, count)
    return np.asarray(kernels / np.linalg.norm(kernels, axis=0))


def _sampled_taps(sequences: Sequence[Array], dilation: int, rng: np.random.Generator) -> Array:
    """`[N, 9 * C]`: what a kernel reads at random steps of random sequences."""
    lengths = np.array(list(map(len, sequences)))
    chosen = rng.integers(len(sequences), size=_SAMPLED_STEPS)
    places = rng.integers(lengths[chosen])[:, None] + dilation * _OFFSETS  # [N, 9]
    is_inside = (places >= 0) & (places < lengths[chosen, None])
    taps = np.stack([sequences[at].take(own, 0, mode="clip") for at, own in zip(chosen, places, strict=True)])
    return np.asarray((taps * is_inside[..., None]).reshape(_SAMPLED_STEPS, -1))
