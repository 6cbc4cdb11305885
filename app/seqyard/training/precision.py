"""Deciding what `training.precision: auto` means for a run."""

import math
import warnings

from seqyard.backend import gains_from_bfloat16, has_gpu
from seqyard.config.schema import Precision, Settings
from seqyard.models.base import SequenceModel
from seqyard.spelling import set_option
from seqyard.training.distributed.cluster import Cluster

_LEAST_WEIGHTS, _LEAST_WIDTH = 1_000_000, 128


def with_chosen_precision(settings: Settings, model: SequenceModel, cluster: Cluster) -> Settings:
    """`settings` with the precision that the run will store. All workers choose the same."""
    if settings.training.precision != "auto":
        _warn_if_slow(settings.training.precision)
        return settings
    gains = suits_bfloat16(model) and gains_from_bfloat16()
    return settings.with_precision("bfloat16_products" if all(cluster.gather(gains)) else "float32")


def suits_bfloat16(model: SequenceModel) -> bool:
    """Whether it reads tokens, and spends its time on large products.

    bfloat16 keeps fewer than three digits, so a model that reads numbers could not tell close ones apart.
    """
    sizes = [
        math.prod(weight.shape)
        for weight in model.weights
        if len(weight.shape) == 2 and min(weight.shape) >= _LEAST_WIDTH and weight.name != "embeddings"
    ]
    return bool(model.shapes.tokens) and sum(sizes) >= _LEAST_WEIGHTS


def _warn_if_slow(precision: Precision) -> None:
    if precision.startswith("mixed_") and not has_gpu():
        warnings.warn(
            "mixed precision is meant for a GPU. On most CPUs it is many times slower.", stacklevel=1
        )
    elif precision == "bfloat16_products" and not gains_from_bfloat16():
        warnings.warn(
            "this run multiplies in bfloat16, which this machine has to emulate. It would be faster with "
            f"{set_option({'training.precision': 'float32'})}, and would differ only in its rounding.",
            stacklevel=1,
        )
