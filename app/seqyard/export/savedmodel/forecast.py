"""The SavedModel of a forecast: the twin of `Series.windows` in a graph, from and to the table's units."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from seqyard.backend import Tensor
from seqyard.config.schema import DecodingSettings
from seqyard.data.reading import listed
from seqyard.export.savedmodel.base import Signature
from seqyard.export.savedmodel.text import lookup
from seqyard.kinds.forecast.clock import Clock
from seqyard.kinds.forecast.graphs import finished
from seqyard.kinds.forecast.preprocessor import ForecastPreprocessor
from seqyard.kinds.forecast.series import NO_FLOOR
from seqyard.models.base import SequenceModel


def signature(model: SequenceModel, data: ForecastPreprocessor, decoding: DecodingSettings) -> Signature:
    roles, sizes, known = data.roles, data.sizes, data.roles.known()
    inputs: dict[str, Any] = {
        "history": ([None, sizes.context, len(roles.targets)], "float64"),
        "position": ([None], "int32"),
    }
    inputs |= {"series": ([None], "string")} if roles.id else {}
    inputs |= {"covariates": ([None, sizes.context + sizes.horizon, len(known)], "float64")} if known else {}
    tables = tf.Module()
    tables.rows = lookup(
        {name: at for at, name in enumerate(data.fitted["scales"], 1)}, tf.string, tf.int32, 0
    )
    trained = np.array(
        [np.full((3, len(roles.targets)), np.nan), *data.fitted["scales"].values()], np.float64
    )

    closures = data.closures_of(list(data.fitted["scales"]))
    closures = np.pad(closures, [(1, 0), (0, 0)])  # A new series has none.
    future, past, _ = roles.widths()
    is_read = np.ones((sizes.context + sizes.horizon, len(known)), np.float32)
    is_read[sizes.context :, future : future + past] = 0

    def forecast(*tensors: Tensor) -> dict[str, Tensor]:
        given = dict(zip(inputs, tensors, strict=True))
        history, position = given["history"], given["position"]
        observed = tf.cast(~tf.math.is_nan(history), tf.float64)
        series = tables.rows.lookup(given["series"]) if roles.id else tf.ones_like(position)
        scales = tf.gather(trained, series)
        own = _own_scales(history, observed, by_size=data.method.sizes_constants)
        center, spread, floor = tf.split(tf.where(tf.math.is_nan(scales[:, :1]), own, scales), 3, 1)
        floor = tf.where(
            tf.reduce_any(history < 0, axis=1, keepdims=True),
            tf.constant(NO_FLOOR, tf.float64),
            (floor - center) / spread,
        )
        features = {
            "inputs": _z_scores(history, center, spread),
            "seq_length": tf.fill(tf.shape(position), sizes.context),
            "observed": tf.cast(observed, tf.float32),
            "position": position,
            "floor": tf.cast(tf.maximum(floor[:, 0], NO_FLOOR), tf.float32),
        }
        if known:
            scores = _z_scores(given["covariates"], *data.fitted["covariate_scales"][:2])
            features["covariates"] = scores * is_read
        none = (
            tf.math.log(tf.reduce_max(observed, axis=1, keepdims=True)) * 0
        )  # NaN for a column with no history
        if "closed" in data.fitted:
            is_closed = _closed_ahead(tf.gather(closures, series), position, observed, sizes.horizon)
            none += tf.where(is_closed, tf.constant(np.nan, tf.float64), 0)[..., None]
        found = tf.unstack(tf.cast(finished(model, data, features, model(features)[0]), tf.float64), axis=-1)
        return {
            suffix[1:] or "forecast": found[at] * spread + center + none
            for suffix, at in data.outputs().items()
        }

    notes = [
        f"`history` has the columns {', '.join(roles.targets)}, with NaN where a value is missing.",
        f"`position` is the first forecast's time, in steps of {data.clock} from {data.clock.written(0)}.",
        *_closure_notes(data.clock, "closed" in data.fitted),
        *(
            [f"`covariates` has the columns {', '.join(known)}, for the history and then the forecast."]
            if known
            else []
        ),
    ]
    return Signature(forecast, inputs, tables, notes)


def _closure_notes(clock: Clock, has_own: bool) -> Iterator[str]:
    if clock.open:
        first = listed(map(clock.written, range(clock.slots)), 12)
        yield (
            f"Closed times are left out of `history` and `position`. Each {clock.cycle_name} has "
            f"{clock.slots} steps, and the first has {first}."
        )
    if has_own:
        yield "The forecast is NaN at the times when that series is closed and others are open."


def _closed_ahead(closed: Tensor, position: Tensor, observed: Tensor, horizon: int) -> Tensor:
    """The twin of `closures.closed_ahead`, for `observed` `[B, L, C]`."""
    cycle, steps = closed.shape[1], tf.range(horizon)
    last_cycle = tf.pad(tf.reduce_max(observed, axis=2), [(0, 0), (cycle, 0)])[:, -cycle:]
    is_closed = tf.gather(closed, (position[:, None] + steps) % cycle, batch_dims=1)
    return is_closed & tf.equal(tf.gather(last_cycle, steps % cycle, axis=1), 0)


def _z_scores(values: Tensor, center: Any, spread: Any) -> Tensor:
    scores = tf.cast((values - center) / spread, tf.float32)
    return tf.where(tf.math.is_nan(scores), 0.0, scores)


def _own_scales(history: Tensor, observed: Tensor, by_size: bool) -> Tensor:
    """`[B, 3, C]`, for a series that training did not have."""

    def mean(values: Tensor) -> Tensor:
        total = tf.reduce_sum(tf.math.multiply_no_nan(values, observed), axis=1, keepdims=True)
        return tf.math.divide_no_nan(total, tf.reduce_sum(observed, axis=1, keepdims=True))

    center = mean(history)
    spread = tf.sqrt(mean(tf.square(history - center)))
    constant = tf.where((center != 0) & by_size, tf.abs(center), tf.ones_like(center))
    return tf.concat([center, tf.where(spread > 1e-9 * tf.abs(center), spread, constant), 0 * center], 1)
