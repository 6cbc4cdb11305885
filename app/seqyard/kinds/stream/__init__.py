"""Tasks whose plugin yields lines of text, which are modelled as one stream of tokens."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from seqyard.config.schema import DecodingSettings
from seqyard.kinds.base import FineTuning, Kind, Signature
from seqyard.kinds.metrics import LOSS, TOKEN_ACCURACY, TOKENS, Metric, Results, ratio
from seqyard.kinds.predictor import Predictor
from seqyard.kinds.stream.dataset import StreamDataset, StreamParams
from seqyard.kinds.stream.pretrained import PretrainedStreamDataset

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel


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


def _pretrained_defaults(model: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "params": {"num_steps": min(128, model["positions"]), "eval_rows": 4},
        "optimizer": {"learning_rate": round(0.15 / model["units"], 6)},
        "training": {"batch_size": 4},
    }


class Stream(Kind):
    name = "stream"
    dataset = StreamDataset
    model = "lstm_lm"
    metrics = (
        _PERPLEXITY,
        _PERPLEXITY.trivially("each token's frequency", _unigram_loss, lambda data: "counts" in data.fitted),
        TOKEN_ACCURACY,
        LOSS,
        TOKENS,
        Metric("cache", role="detail", text=_cache_text),  # `evaluate --cache` gives its value,
        Metric("dynamic", role="detail", text=_dynamic_text),  # and `evaluate --dynamic` this one's.
    )
    params = StreamParams
    defaults = {"training": {"batch_size": 32}}
    options = ()
    searched = {
        "optimizer.weight_decay": "0.01..0.3",
        "model.dropout": "0.0..0.5",
        "model.input_dropout": "0.0..0.5",
    }
    fine_tuning = {"gpt2": FineTuning("distilbert/distilgpt2", _pretrained_defaults, PretrainedStreamDataset)}
    commands = ("seqyard generate {run} --prompt {line}", "echo {line} | seqyard score {run}")

    def predictor(self, model: "SequenceModel", data: StreamDataset, decoding: DecodingSettings) -> Predictor:
        from seqyard.kinds.stream.predictor import LanguageModel

        return LanguageModel(model, data)

    def signature(self, model: "SequenceModel", data: StreamDataset, decoding: DecodingSettings) -> Signature:
        from seqyard.kinds.stream.predictor import signature

        return signature(model, data)

    def best_metric(self, data: StreamDataset) -> str:
        return LOSS.name
