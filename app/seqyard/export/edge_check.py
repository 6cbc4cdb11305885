"""Answering made-up inputs with a run and with its export. One difference is enough to refuse the export."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

import numpy as np

from seqyard.errors import CheckFailed
from seqyard.export.agreement import is_near, is_same
from seqyard.export.edge_cases.base import Case, EdgeCases, Signatures
from seqyard.export.onnx.watched import WatchedModel
from seqyard.kinds.predictor import Predictor
from seqyard.kinds.protocols import Choice

_INT8_TOLERANCE = 0.25


class EdgeCheck:
    """Each comparison raises `CheckFailed`, or returns how many answers are the run's.

    Attributes:
        answered: each case with the run's answers.
        refused: the others, with the run's error. A user's model may take only some sizes or values.
    """

    def __init__(self, edges: EdgeCases, cases: Iterable[Case]) -> None:
        self._edges = edges
        self.answered: list[tuple[Case, list[Choice]]] = []
        self.refused: list[tuple[Case, Exception]] = []
        for case in cases:
            try:
                self.answered.append((case, edges.answers(edges.predictor, case.given)))
            except Exception as error:  # It may be a plugin's own.
                self.refused.append((case, error))
        if not self.answered:
            case, cause = self.refused[0]
            raise CheckFailed(
                f"the export cannot be checked, so none was written: the run answers none of the made-up "
                f"inputs. For {case.name}: {_first_line(cause)}",
                "export_agrees",
            )

    @property
    def answers(self) -> int:
        return sum(len(wanted) for _, wanted in self.answered)

    def compare_saved_model(self, signatures: Signatures) -> int:
        for case, wanted in self.answered:
            with _answering(case):
                found = self._edges.served(signatures, case.given)
            _require_same(case, wanted, found, lambda _: False)
        return self.answers

    def compare_onnx(self, export: Predictor, model: WatchedModel) -> int:
        """Two engines round differently, so of two answers that tie, each may choose another."""
        for case, wanted in self.answered:
            found = self._answers(export, model, case)
            outputs = model.outputs()
            if any(np.isnan(ours).any() for ours, _ in outputs):  # Then the run's own choice is arbitrary.
                continue
            for ours, theirs in outputs:
                if not is_near(ours, theirs):
                    raise _disagreement(case, f"the model's outputs {_gap(ours, theirs)}")
            _require_same(
                case, wanted, found, lambda numbers: numbers is not None or model.chose_as_its_run()
            )
        return self.answers

    def compare_int8(self, export: Predictor, model: WatchedModel) -> int:
        """Its float graphs have passed. Rounding changes some answers, but should leave most numbers near."""
        same, far = 0, []
        for case, wanted in self.answered:
            pairs = list(zip(wanted, self._answers(export, model, case), strict=True))
            numbers = [(ours[1], theirs[1]) for ours, theirs in pairs if ours[1] is not None]
            numbers += model.outputs()
            if any(np.isnan(theirs).any() > np.isnan(ours).any() for ours, theirs in numbers):
                raise _disagreement(case, "int8 gives NaN", "Export it without --quantize.")
            far += [(case, *both) for both in numbers if not is_near(*both, _INT8_TOLERANCE)][:1]
            same += sum(is_same(ours, theirs, is_float=False) for ours, theirs in pairs)
        if 2 * len(far) > len(self.answered):
            raise _disagreement(
                far[0][0], f"int8's numbers {_gap(*far[0][1:])}", "Export it without --quantize."
            )
        return same

    def _answers(self, export: Predictor, model: WatchedModel, case: Case) -> list[Choice]:
        model.calls.clear()
        with _answering(case):
            return self._edges.answers(export, case.given)


def _require_same(
    case: Case, wanted: list[Choice], found: list[Choice], is_tie: Callable[[Any], bool]
) -> None:
    """`is_tie` is given the numbers behind two different answers, which agree."""
    for (chosen, numbers), (other, other_numbers) in zip(wanted, found, strict=True):
        if numbers is not None and not is_near(numbers, other_numbers):
            raise _disagreement(case, f"the numbers behind an answer {_gap(numbers, other_numbers)}")
        if chosen != other and not is_tie(numbers):
            ours, theirs = str(chosen), str(other)
            alike = takewhile(bool, map(str.__eq__, ours, theirs))
            start = max(0, sum(alike) - 20)
            raise _disagreement(
                case, f"the run has {ours[start:][:50]!r}, and the export {theirs[start:][:50]!r}"
            )


@contextmanager
def _answering(case: Case) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The engines' classes have no other base in common.
        raise _disagreement(case, f"it fails: {_first_line(error).rstrip('.')}") from error


def _disagreement(
    case: Case, found: str, advice: str = "Try the other --format, or serve the run."
) -> CheckFailed:
    return CheckFailed(
        f"the export disagrees with its run, so none was written. For {case.name}, {found}. {advice}",
        "export_agrees",
    )


def _gap(ours: Any, theirs: Any) -> str:
    if np.shape(ours) != np.shape(theirs):
        return f"have the shape {list(np.shape(theirs))}, where the run's have {list(np.shape(ours))}"
    with np.errstate(invalid="ignore"):
        return f"differ by up to {np.nan_to_num(np.abs(np.subtract(ours, theirs))).max():.3g}"


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]
