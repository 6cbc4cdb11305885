"""The SavedModel of a forecast: the twin of `Series.windows` in a graph, from and to the table's units."""

from typing import Any

import numpy as np
import tensorflow as tf

from seqyard.backend import Tensor
from seqyard.backend.tf.unicode import lookup
from seqyard.kinds.base import Signature
from seqyard.kinds.forecast.predictor import ForecastPredictor
from seqyard.kinds.forecast.series import NO_FLOOR


def signature(predictor: ForecastPredictor) -> Signature:
    data = predictor.data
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

    def forecast(*tensors: Tensor) -> dict[str, Tensor]:
        given = dict(zip(inputs, tensors, strict=True))
        history, position = given["history"], given["position"]
        observed = tf.cast(~tf.math.is_nan(history), tf.float64)
        scales = tf.gather(
            trained, tables.rows.lookup(given["series"]) if roles.id else tf.ones_like(position)
        )
        center, spread, floor = tf.split(
            tf.where(tf.math.is_nan(scales[:, :1]), _own_scales(history, observed), scales), 3, 1
        )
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
            features["covariates"] = _z_scores(given["covariates"], *data.fitted["covariate_scales"][:2])
        none = (
            tf.math.log(tf.reduce_max(observed, axis=1, keepdims=True)) * 0
        )  # NaN for a column with no history
        low, median, high = tf.unstack(tf.cast(predictor.predicted(features), tf.float64), axis=-1)
        return {
            name: z * spread + center + none
            for name, z in (("forecast", median), ("q10", low), ("q90", high))
        }

    notes = [
        f"`history` has the columns {', '.join(roles.targets)}, with NaN where a value is missing.",
        f"`position` is the first forecast's time, in steps of {data.clock} from {data.clock.written(0)}.",
        *(
            [f"`covariates` has the columns {', '.join(known)}, for the history and then the forecast."]
            if known
            else []
        ),
    ]
    return Signature(forecast, inputs, tables, notes)


def _z_scores(values: Tensor, center: Any, spread: Any) -> Tensor:
    scores = tf.cast((values - center) / spread, tf.float32)
    return tf.where(tf.math.is_nan(scores), 0.0, scores)


def _own_scales(history: Tensor, observed: Tensor) -> Tensor:
    """`[B, 3, C]`, for a series that training did not have."""

    def mean(values: Tensor) -> Tensor:
        total = tf.reduce_sum(tf.math.multiply_no_nan(values, observed), axis=1, keepdims=True)
        return tf.math.divide_no_nan(total, tf.reduce_sum(observed, axis=1, keepdims=True))

    center = mean(history)
    spread = tf.sqrt(mean(tf.square(history - center)))
    return tf.concat(
        [center, tf.where(spread > 1e-9 * tf.abs(center), spread, tf.ones_like(spread)), 0 * center], 1
    )
