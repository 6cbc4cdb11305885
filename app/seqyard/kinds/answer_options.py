"""The options that change an answer once the model has given it."""

from collections.abc import Callable
from dataclasses import replace

from seqyard.errors import InputError
from seqyard.kinds.predictor import Answer, Predictor
from seqyard.kinds.protocols import Abstains, Explains, can_abstain


def require_options(predictor: Predictor, min_probability: float | None, explain: bool = False) -> None:
    if explain and not isinstance(predictor, Explains):
        raise InputError(f"explaining is for classifiers, and the task is '{predictor.data.task.name}'.")
    if min_probability is None:
        return
    if not 0 <= min_probability <= 1:
        raise InputError(f"the minimum probability should be from 0 to 1; found {min_probability}.")
    if not can_abstain(predictor):
        raise InputError(
            "a minimum probability is for labels and spans, whose probabilities are calibrated. This run of "
            f"'{predictor.data.task.name}' answers with neither."
        )


def finishing(
    predictor: Predictor, min_probability: float | None, explain: bool
) -> Callable[[int, str, list[Answer]], list[Answer]]:
    """From a line's number, the line and its answers, to the answers that were asked for."""
    require_options(predictor, min_probability, explain)

    def finished(number: int, line: str, answers: list[Answer]) -> list[Answer]:
        best, *others = answers
        if best == Answer(""):  # For a blank line
            return answers
        if explain and isinstance(predictor, Explains):
            try:
                explanation = predictor.explanation(line, best)
            except ValueError as error:
                raise InputError(f"line {number}: {error}.") from None
            answers = [replace(best, details={**(best.details or {}), "explanation": explanation}), *others]
        if min_probability is not None and isinstance(predictor, Abstains):
            return predictor.at_least(answers, min_probability)
        return answers

    return finished


def explaining_words(answer: Answer) -> str | None:
    """An answer's explanation for a line of text or a cell, if it has one."""
    entries = (answer.details or {}).get("explanation")
    return None if entries is None else " ".join(dict.fromkeys(entry["text"] for entry in entries))
