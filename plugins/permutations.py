"""The word problem of a permutation group, from Merrill et al. 2024, "The Illusion of State".

Each token shuffles a row of items: 213 swaps the first two. After each, the network gives the row's order:

    inputs    213 132 213
    y         213 231 321

Tokens are drawn from the whole group, as in the paper. A5 and S5 are not solvable, which is thought to put
them beyond a Transformer or a diagonal linear recurrence of any fixed depth.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations, permutations
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from seqyard import LengthParams, register


class PermutationParams(LengthParams):
    group: Literal["S3", "S4", "A5", "S5"] = "S3"


@cache
def elements(group: str) -> list[str]:
    """In the order of their ids. An alternating group has those with an even number of inversions."""
    rows = map("".join, permutations("12345"[: int(group[1])]))
    return [row for row in rows if group[0] == "S" or sum(a > b for a, b in combinations(row, 2)) % 2 == 0]


@cache
def products(group: str) -> NDArray[np.int32]:
    """At `[a, b]`, the id of the row a after the shuffle b."""
    ids = {row: number for number, row in enumerate(elements(group))}
    return np.array([[ids["".join(a[int(place) - 1] for place in b)] for b in ids] for a in ids], np.int32)


def parse(line: str, params: PermutationParams) -> dict[str, list[int]]:
    known = elements(params.group)
    if unknown := [word for word in line.split() if word not in known]:
        raise ValueError(f"wanted elements of {params.group}, such as {known[1]}; found {unknown[0][:40]!r}")
    return {"inputs": [*map(known.index, line.split())]}


def write_rows(ids: NDArray[Any], line: str, params: PermutationParams) -> str:
    return " ".join(np.take(elements(params.group), ids))


@register(
    "permutations",
    params=PermutationParams,
    parse=parse,
    format=write_rows,
    describe=lambda x, params: write_rows(x["inputs"][: x["seq_length"]], "", params),
    harder=LengthParams.harder,
    stateless=True,
)
def input_fn(data_sources: list[str], params: PermutationParams, training: bool) -> Callable[..., Any]:
    """Give the product of the permutations so far."""
    table = products(params.group)

    def next_batch(rng: np.random.Generator) -> Any:
        n = params.draw_lengths(rng)
        inputs = rng.integers(0, len(table), (params.batch_size, params.max_length))
        y = inputs.copy()
        for t in range(1, params.max_length):
            y[:, t] = table[y[:, t - 1], inputs[:, t]]
        return {"inputs": inputs, "seq_length": n, "difficulty": n}, y

    return next_batch
