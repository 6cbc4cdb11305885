"""Comparing an ONNX export with its run, on made-up inputs.

It compares the model's outputs too, as they show a faulty conversion even where no answer has changed yet.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from seqyard.data.batch import Array
from seqyard.export.agreement import is_near, is_same
from seqyard.export.edge_cases.base import Case, EdgeCases
from seqyard.export.edge_check import disagreement, gap, must_answer, require_same, run_answers
from seqyard.export.onnx.graphs import Converted
from seqyard.export.onnx.outputs import given_outputs, with_outputs
from seqyard.kinds.predictor import Predictor
from seqyard.kinds.protocols import Choice
from seqyard.models.compiling import compile_for
from seqyard.nests import placed
from seqyard.spelling import option

_INT8_TOLERANCE = 0.25


class _Call(NamedTuple):
    graph: str
    features: Mapping[str, Array]
    results: Any
    outputs: Any  # The model's


class _Answers(NamedTuple):
    choices: list[Choice]
    calls: list[_Call]

    def outputs(self) -> list[Array]:
        return _flat([call.outputs for call in self.calls])


class OnnxCheck:
    """Each comparison raises `CheckFailed`, or returns how many answers are the run's."""

    def __init__(self, edges: EdgeCases, converted: Mapping[str, Converted]) -> None:
        run, model = edges.predictor, edges.model
        watched = [one.graph for one in converted.values() if one.outputs]
        self._edges = edges
        self._calls: list[_Call] | None = None  # While a case is being answered
        self._choose = {one.name: compile_for(model, given_outputs(model, one.function)) for one in watched}
        run.graphs = dict(run.graphs) | {
            one.name: compile_for(model, with_outputs(model, one.function), any_length=one.any_length)
            for one in watched
        }
        self._answered = run_answers(edges.cases(), partial(self._answers, self.watch(run)))
        self.answers = sum(len(wanted.choices) for _, wanted in self._answered)

    def watch(self, predictor: Predictor) -> Predictor:
        """Some of its graphs return `(results, outputs)`. From now on it sees only their results."""
        predictor.graphs = {
            name: partial(self._recorded, name, graph) if name in self._choose else graph
            for name, graph in predictor.graphs.items()
        }
        return predictor

    def compare_floats(self, export: Predictor) -> int:
        for case, wanted in self._answered:
            with must_answer(case):
                found = self._answers(export, case.given)
            if any(np.isnan(ours).any() for ours in wanted.outputs()):  # The run's choice is then arbitrary.
                continue
            for ours, theirs in zip(wanted.outputs(), found.outputs(), strict=True):
                if not is_near(ours, theirs):
                    raise disagreement(case, f"the model's outputs {gap(ours, theirs)}")
            require_same(case, wanted.choices, found.choices, partial(self._is_tie, found.calls))
        return self.answers

    def compare_int8(self, export: Predictor) -> int:
        """Its float graphs have passed. Rounding changes some answers, but should leave most numbers near."""
        same, far = 0, list[tuple[Case, Any, Any]]()
        advice = f"Export it without {option('quantize')}."
        for case, wanted in self._answered:
            with must_answer(case):
                found = self._answers(export, case.given)
            pairs = list(zip(wanted.choices, found.choices, strict=True))
            numbers = [(ours, theirs) for (_, ours), (_, theirs) in pairs if ours is not None]
            numbers += zip(wanted.outputs(), found.outputs(), strict=True)
            if any(np.isnan(theirs).any() > np.isnan(ours).any() for ours, theirs in numbers):
                raise disagreement(case, "int8 gives NaN", advice)
            far += [(case, *both) for both in numbers if not is_near(*both, _INT8_TOLERANCE)][:1]
            same += sum(is_same(*pair, is_float=False) for pair in pairs)
        if 2 * len(far) > len(self._answered):
            raise disagreement(far[0][0], f"int8's numbers {gap(*far[0][1:])}", advice)
        return same

    def _answers(self, predictor: Predictor, given: Any) -> _Answers:
        self._calls = []
        try:
            return _Answers(self._edges.answers(predictor, given), self._calls)
        finally:
            self._calls = None

    def _recorded(self, name: str, graph: Callable[..., Any], features: Mapping[str, Array]) -> Any:
        results, outputs = graph(features)
        if self._calls is not None:
            self._calls.append(_Call(name, features, results, outputs))
        return results

    def _is_tie(self, calls: list[_Call], numbers: Any) -> bool:
        """Two engines round differently, so of two answers that tie, each may choose another.

        It is a tie if their numbers agree, or if the run chooses as the export did from the export's outputs.
        """
        if numbers is not None:
            return True
        ours = _flat([self._choose[call.graph](call.features, call.outputs) for call in calls])
        return bool(calls) and all(map(np.array_equal, ours, _flat([call.results for call in calls])))


def _flat(nest: Any) -> list[Array]:
    return [np.asarray(values) for _, values in placed(nest)]
