"""Answering made-up inputs with a run and with its export. One difference is enough to refuse the export."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any, TypeVar

import numpy as np

from seqyard.errors import CheckFailed
from seqyard.export.agreement import is_near
from seqyard.export.edge_cases.base import Case
from seqyard.kinds.protocols import Choice
from seqyard.spelling import option

T = TypeVar("T")


def run_answers(cases: Iterable[Case], answer: Callable[[Any], T]) -> list[tuple[Case, T]]:
    """Each case that the run answers. A user's model may take only some sizes or values."""
    answered, refusals = [], []
    for case in cases:
        try:
            answered.append((case, answer(case.given)))
        except Exception as error:  # It may be a plugin's own.
            refusals.append(f"For {case.name}: {_first_line(error)}")
    if not answered:
        raise CheckFailed(
            "the export cannot be checked, so none was written: the run answers none of the made-up "
            f"inputs. {refusals[0]}",
            "export_agrees",
        )
    return answered


@contextmanager
def must_answer(case: Case) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The engines' classes have no other base in common.
        raise disagreement(case, f"it fails: {_first_line(error).rstrip('.')}") from error


def require_same(
    case: Case, wanted: list[Choice], found: list[Choice], is_tie: Callable[[Any], bool] = lambda _: False
) -> None:
    """`is_tie` may excuse two different answers. It is given the numbers behind them, which agree."""
    for (chosen, numbers), (other, other_numbers) in zip(wanted, found, strict=True):
        if numbers is not None and not is_near(numbers, other_numbers):
            raise disagreement(case, f"the numbers behind an answer {gap(numbers, other_numbers)}")
        if chosen != other and not is_tie(numbers):
            alike = sum(takewhile(bool, map(str.__eq__, str(chosen), str(other))))
            start = max(0, alike - 20)
            ours, theirs = (str(one)[start : start + 50] for one in (chosen, other))
            raise disagreement(case, f"the run has {ours!r}, and the export {theirs!r}")


def disagreement(case: Case, found: str, advice: str = "") -> CheckFailed:
    advice = advice or f"Try the other {option('format')}, or serve the run."
    return CheckFailed(
        f"the export disagrees with its run, so none was written. For {case.name}, {found}. {advice}",
        "export_agrees",
    )


def gap(ours: Any, theirs: Any) -> str:
    if np.shape(ours) != np.shape(theirs):
        return f"have the shape {list(np.shape(theirs))}, where the run's have {list(np.shape(ours))}"
    with np.errstate(invalid="ignore"):
        return f"differ by up to {np.nan_to_num(np.abs(np.subtract(ours, theirs))).max():.3g}"


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]
