"""The text form for tasks that define none: spaces between steps, and commas within a step."""

import numpy as np

from seqyard.data.batch import Array


def parse(line: str, features: int | None) -> Array:
    """Token ids `[T]` where `features` is None, and otherwise floats `[T, features]`."""
    width = features or 1
    steps = [step.split(",") for step in line.split()]
    for number, step in enumerate(steps, 1):
        if len(step) != width:
            raise ValueError(
                f"step {number} has {len(step)} values, and the model reads {width}. "
                "Put spaces between steps, and commas between the values of a step"
            )
    try:
        values = np.array([[(float if features else int)(word) for word in step] for step in steps])
    except ValueError as error:
        raise ValueError(f"wanted {'numbers' if features else 'token ids'}: {error}") from None
    if features and not (np.abs(values) <= np.finfo(np.float32).max).all():
        raise ValueError("wanted finite numbers")
    return values if features else values[:, 0]


def write(values: Array, digits: int = 4) -> str:
    """`values` is one number, `[T]` or `[T, K]`."""
    spelling = f"{{:.{digits}g}}" if values.dtype.kind == "f" else "{}"
    return " ".join(",".join(map(spelling.format, np.ravel(step))) for step in np.atleast_1d(values))
