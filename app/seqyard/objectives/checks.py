"""Runtime assertions. A check is a named scalar that is true when all is well.

Checks are values rather than assert ops because XLA drops assert ops: a compiled step returns its
checks, and its caller raises.
"""

from collections.abc import Mapping

from keras import ops

from seqyard.backend import Tensor, after_assert, is_symbolic, rank
from seqyard.errors import CheckFailed

Checks = Mapping[str, Tensor]

# Causes stand before their effects, and the first to fail is the one reported.
RULES = {
    "shape": "the tensor must have rank 3 and no empty dimension",
    "logits_time": "the logits' time dimension must be positive",
    "mask_non_negative": "the mask must be non-negative",
    "mask_sum": "the mask's sum must be positive",
    "rows_not_empty": "every row of the mask must have a positive sum",
    "labels_in_range": "scored labels must be in range",
    "labels_fit": "an unaligned target must not need more steps than its input has",
    "loss_finite": "the loss must be finite",
    "loss_non_negative": "the loss must be non-negative",
    "gradient_finite": "the gradient norm must be finite",
    "weights_finite": "the weights must be finite",
}


def first_failed(checks: Checks) -> str | None:
    """An objective's own checks come first, as they name causes too."""
    names = [*(name for name in checks if name not in RULES), *RULES]
    return next((name for name in names if name in checks and not bool(checks[name])), None)


def raise_if_failed(checks: Checks) -> None:
    """Raises `CheckFailed` for the first check that is false. Call it outside compiled code."""
    if name := first_failed(checks):
        raise CheckFailed(statement(name), name)


def statement(name: str, where: str = "") -> str:
    return f"assertion '{name}' failed{where}: {RULES.get(name, 'it is a check of the objective')}."


def guarded(value: Tensor, checks: Checks) -> Tensor:
    """`value` if the checks hold.

    Otherwise it raises: `CheckFailed` eagerly, and `tf.errors.InvalidArgumentError` in a graph. Code
    compiled by XLA cannot raise, so there a float `value` and its gradient become NaN.
    """
    raise_if_failed({name: held for name, held in checks.items() if not is_symbolic(held)})
    all_held = ops.convert_to_tensor(True)
    for name in RULES:
        if name in checks and is_symbolic(checks[name]):
            value = after_assert(
                value, ops.logical_or(checks[name], ops.logical_not(all_held)), statement(name)
            )
            all_held = ops.logical_and(all_held, checks[name])
    if is_symbolic(all_held) and "float" in ops.dtype(value):
        return value * ops.cast(ops.where(all_held, 1.0, float("nan")), value.dtype)
    return value


def check_3d(tensor: Tensor, require_static: bool = True) -> Tensor:
    """Returns `tensor`, which must have rank 3 and every dimension positive.

    A size that is unknown while a graph is traced is an error with `require_static`, and is
    otherwise checked when the graph runs.
    """
    tensor = ops.convert_to_tensor(tensor)
    sizes = None if getattr(tensor.shape, "rank", 3) is None else list(tensor.shape)
    if sizes is not None and (len(sizes) != 3 or 0 in sizes):
        raise CheckFailed(f"{statement('shape')} Found the shape {sizes}.", "shape")
    if sizes is not None and None not in sizes:
        return tensor
    if require_static:
        found = "a tensor of unknown rank" if sizes is None else f"the shape {sizes}"
        raise CheckFailed(f"every size must be known, as require_static is set. Found {found}.", "shape")
    return guarded(tensor, {"shape": ops.logical_and(rank(tensor) == 3, ops.size(tensor) > 0)})
