"""Drawing one token after another from a language model."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Step = Callable[[Sequence[int], Any], tuple[Array, Any]]


def sample(
    step: Step,
    state: Any,
    prompt: Sequence[int],
    rng: np.random.Generator,
    *,
    temperature: float = 1.0,
    top_p: float = 1.0,
    banned: Sequence[int] = (),
) -> Iterator[int]:
    """Tokens without end. `step(tokens, state)` reads some and gives the next one's logits `[C]`.

    A temperature of 0 takes the likeliest. `top_p` keeps the fewest likeliest tokens whose
    probabilities, after the temperature, reach it (Holtzman et al. 2020).
    """
    tokens = prompt
    while True:
        logits, state = step(tokens, state)
        logits = logits.copy()
        logits[list(banned)] = -np.inf
        tokens = [draw(logits, temperature, top_p, rng)]
        yield tokens[0]


def draw(logits: Array, temperature: float, top_p: float, rng: np.random.Generator) -> int:
    if temperature == 0:
        return int(logits.argmax())
    ranked = np.sort(logits)[::-1].astype(np.float64)  # Many times quicker than sorting the tokens too
    with np.errstate(over="ignore"):  # At a tiny temperature
        weights = np.exp((ranked - ranked[0]) / temperature)
    weights[weights.cumsum() - weights >= top_p * weights.sum()] = 0
    rank = rng.choice(len(ranked), p=weights / weights.sum())
    return int(np.flatnonzero(logits == ranked[rank])[rank - np.count_nonzero(logits > ranked[rank])])
