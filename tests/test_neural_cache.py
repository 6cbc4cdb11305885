"""`evaluate --cache` against the paper's formula, a token at a time."""

from functools import cache
from itertools import product, starmap
from pathlib import Path

import numpy as np
import pytest

import seqyard
from seqyard import InputError
from seqyard.kinds.stream.neural_cache import SHARES, SHARPNESSES
from support import ROOT, TINY_LM, log_softmax, task_data, write, write_corpus


def oracle(run, split, size):
    """The perplexity as a function of sharpness and share."""
    data = task_data("ptb", {"params.num_steps": 100, "training.batch_size": 1}, ["data"])
    data.prepare()
    (batch,) = data.evaluation_batches(split)
    logits, hidden, _ = run.model.with_hidden(batch.features(), run.model.initial_state(1))
    words = batch.labels[0, batch.labels[0, :, 0] >= 0, 0]
    own = np.exp(log_softmax(logits)[0, np.arange(len(words)), 0, words])
    unit = np.array(hidden[0], "float64") / np.linalg.norm(hidden[0], axis=-1, keepdims=True)

    @cache
    def recalled(sharpness):
        found = [own[0]]
        for t in range(1, len(words)):
            past = slice(max(0, t - size), t)
            odds = np.exp(sharpness * unit[past] @ unit[t])
            found.append(odds[words[past] == words[t]].sum() / odds.sum())
        return np.array(found)

    def perplexity(sharpness, share):
        return np.exp(-np.log((1 - share) * own + share * recalled(sharpness)).mean())

    return perplexity


@pytest.mark.eager
@pytest.mark.slow
def test_the_cache_is_fitted_on_validation_and_reported_apart():
    write_corpus("data")
    for split, lines in (
        ("valid", ["the dog runs", "a bird sings"]),
        ("test", ["the cat sits on mats", "all day"]),
    ):
        write(
            f"data/{split}.txt", "".join(f"{line}\n" * 8 for line in lines)
        )  # Repeats are what a cache is for.
    run = seqyard.train(
        "ptb", data="data", steps=3, overrides={**TINY_LM, "params.num_steps": 16}, quiet=True
    )
    valid, test = (oracle(run, split, 21) for split in ("valid", "test"))
    best = min(product(SHARPNESSES, SHARES), key=lambda pair: valid(*pair))
    metrics = run.evaluate("test", cache=21, interval=False)
    wanted = {"perplexity": test(*best), "size": 21, "sharpness": best[0], "share": best[1]}
    assert metrics.pop("cache") == pytest.approx(wanted, rel=1e-4)
    assert metrics == run.evaluate("test", interval=False)
    assert metrics["perplexity"] == pytest.approx(test(1, 0), rel=1e-4)
    assert wanted["perplexity"] < 0.9 * metrics["perplexity"]
    assert run.evaluate(cache=3)["cache"]["perplexity"] == pytest.approx(
        min(starmap(oracle(run, "valid", 3), product(SHARPNESSES, SHARES))), rel=1e-4
    )
    with pytest.raises(InputError, match="from 0 to 20,000 tokens; found -1"):
        run.evaluate(cache=-1)
    with pytest.raises(InputError, match="a cache is for language models"):
        seqyard.load(Path(ROOT, "tests/runs/format-1/pointer")).evaluate(cache=5)
