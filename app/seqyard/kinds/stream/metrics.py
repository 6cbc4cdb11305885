"""The metrics of a language model."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from seqyard.kinds.metrics import LOSS, TOKEN_ACCURACY, TOKENS, Metric, Results, ratio


def _cache_text(cache: Mapping[str, Any]) -> str:
    return (
        f"perplexity {cache['perplexity']:.4g} with a cache of the last {cache['size']:,} tokens, "
        f"fitted on the valid split (sharpness {cache['sharpness']:g}, share {cache['share']:g})"
    )


def _dynamic_text(found: Mapping[str, Any]) -> str:
    cache = f" and a cache of the last {found['size']:,} tokens" if "size" in found else ""
    return (
        f"perplexity {found['perplexity']:.4g} with dynamic evaluation{cache}, "
        f"fitted on the start of the valid split (rate {found['rate']:g})"
    )


def _unigram_loss(results: Results) -> list[tuple[float, float]]:
    """Each count has 1 added, so that no token is impossible."""
    counts = np.array(results.predictor.data.fitted["counts"]) + 1
    labels = results.batch.labels[results.batch.mask > 0]
    return [(-np.log(counts[labels] / counts.sum()).sum(), len(labels))]


_PERPLEXITY = Metric(
    "perplexity", LOSS.totals, lambda totals: math.exp(min(ratio(totals), 700)), best="lowest"
)


METRICS = (
    _PERPLEXITY,
    _PERPLEXITY.trivially("each token's frequency", _unigram_loss, lambda data: "counts" in data.fitted),
    TOKEN_ACCURACY,
    LOSS,
    TOKENS,
    Metric("cache", role="detail", text=_cache_text),  # `evaluate --cache` gives its value,
    Metric("dynamic", role="detail", text=_dynamic_text),  # and `evaluate --dynamic` this one's.
)
