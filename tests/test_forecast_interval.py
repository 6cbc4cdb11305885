"""The 80% interval holds about 80% of the values, also for one short series and for a new one."""

import numpy as np
import pytest
from keras import ops

from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.kinds.forecast.calibration import calibrate
from seqyard.models.hybrid import Hybrid, HybridSettings

CONTEXT, HORIZON, SEASON, LEVELS = 72, 12, 12, [0.1, 0.5, 0.9]
STEPS = np.arange(CONTEXT + HORIZON)


def hybrid(flexibility=0.01):
    more = {"season": SEASON, "cycles": [], "covariates": [0, 0, 0], "quantiles": LEVELS, "has_doubts": True}
    sizes = {"steps": CONTEXT, "output": (HORIZON, 1, 4), "pooled": True, "calibrated": True}
    shapes = Shapes(1, None, 1, 0, kind="forecast", more=more, **sizes)
    return Hybrid(shapes, HybridSettings(units=64, flexibility=flexibility))


def growing(rng, count=200):
    """Each has its own season, and a rate of growth that drifts."""
    rates = rng.normal(0.01, 0.005, (count, 1)) + rng.normal(0, 0.015, (count, len(STEPS)))
    season = 1 + 0.2 * np.sin(STEPS * np.pi / 6 + rng.uniform(0, 7, (count, 1)))
    return np.exp(rates.cumsum(axis=1)) * season * rng.normal(1, 0.03, rates.shape)


def windows(values, lengths=CONTEXT, positions=0, ids=None):
    observed = np.broadcast_to(
        CONTEXT - np.reshape(lengths, (-1, 1)) <= STEPS[:CONTEXT], (len(values), CONTEXT)
    )
    x = {"inputs": (values[:, :CONTEXT] * observed)[..., None], "observed": observed[..., None]}
    x = {name: part.astype(np.float32) for name, part in {**x, "floor": np.zeros((len(values), 1))}.items()}
    x["position"] = np.broadcast_to(positions, len(values)).astype(np.int32)
    labels = values[:, CONTEXT:, None].astype(np.float32)
    y = {"labels": labels, "error_weight": np.ones((len(values), 1))}
    return Batch(
        x, y, {"labels": np.ones_like(labels)}, {"id": np.arange(len(values)) if ids is None else ids}
    )


def quantiles(model, batch):
    """`[3, B, H]`"""
    outputs, _ = model({name: ops.convert_to_tensor(part) for name, part in batch.x.items()})
    return np.moveaxis(ops.convert_to_numpy(outputs)[:, :, 0, :3], -1, 0)


@pytest.mark.parametrize(
    ("lengths", "least"), [(CONTEXT, 0.75), (3 + np.arange(200) % 9, 0.66)], ids=["long", "new"]
)
def test_the_interval_needs_no_training(lengths, least):
    values = growing(np.random.default_rng(0))
    low, _, high = quantiles(hybrid(), windows(values, lengths))
    assert least < np.mean((low <= values[:, CONTEXT:]) & (values[:, CONTEXT:] <= high)) < 0.85


def test_a_slope_is_continued_only_once_it_cannot_be_the_season():
    line = np.tile(1 + STEPS / 10, (2, 1))
    low, median, high = quantiles(hybrid(), windows(line, [5, CONTEXT]))
    assert median[0] == pytest.approx(line[0, CONTEXT], rel=0.03) and high[0, -1] > 1.05 * median[0, -1]
    assert median[1] == pytest.approx(line[1, CONTEXT:], rel=0.01) and (high - low)[1, -1] < 0.3


def test_a_short_table_cannot_teach_what_would_ruin_the_interval():
    def change(flexibility):
        model, batch = hybrid(flexibility), windows(growing(rng := np.random.default_rng(0), 8))
        before = quantiles(model, batch)
        for weight in model.trainable_weights:
            weight.assign(rng.uniform(-1, 1, weight.shape).astype(np.float32))  # As far as training goes
        return np.abs((quantiles(model, batch) - before) / (before[2] - before[0])).mean()

    assert change(0.01) < 0.03 and change(1.0) > 0.1


def fitted_width(errors, **placed):
    """For a model whose quantiles are those of a standard normal distribution about 100."""
    model, values = hybrid(), 100 + np.pad(errors, [(0, 0), (CONTEXT, 0)])
    normal = np.broadcast_to(100 + np.array([-1.2816, 0, 1.2816]), (*errors.shape, 1, 3))
    calibrate(model, lambda _: normal, [windows(values, **placed)], LEVELS, slack=0.01)
    return float(model.temperature.numpy())


def test_overlapping_windows_of_one_series_count_as_few():
    errors = np.random.default_rng(0).normal(0, 0.5, (480, HORIZON))
    assert fitted_width(errors) == pytest.approx(0.5, rel=0.06)
    two_horizons = fitted_width(errors[:24], positions=np.arange(24), ids=np.zeros(24))
    assert two_horizons == pytest.approx(0.5 ** (2 / 22), rel=0.02)


def test_of_equally_good_widths_the_one_that_covers_is_taken():
    errors = np.random.default_rng(0).normal(0.5, 1, (2000, HORIZON))  # Their median is not the model's.
    assert np.mean(np.abs(errors) < 1.2816 * fitted_width(errors)) == pytest.approx(0.8, abs=0.012)
