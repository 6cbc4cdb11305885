"""scikit-learn estimators for the task `classify`. Nothing else in Seqyard imports scikit-learn."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np

from seqyard.api.train import train
from seqyard.data.batch import Array
from seqyard.data.rows import as_line
from seqyard.data.values.labels import missing_labels
from seqyard.errors import InputError
from seqyard.kinds.predictor import Answer
from seqyard.plugin.discovery import Paths
from seqyard.runs.settings import Config
from seqyard.startup import load_engine

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d
except ModuleNotFoundError:
    raise ImportError("seqyard.estimators needs scikit-learn. In a clone: pip install '.[sklearn]'") from None

_NUMBERS = "values"
_PLAIN_NAME = re.compile(r"[A-Za-z][\w-]*( [\w-]+)*", re.ASCII)


class _Estimator(BaseEstimator):
    """`X` is texts, columns of texts, or numeric sequences. The parameters are those of `seqyard.train`.

    Attributes:
        run_: the trained `Run`. It has no folder.
    """

    def __init__(
        self,
        *,
        pretrained: str | None = None,
        steps: int | None = None,
        overrides: Mapping[str, Any] | None = None,
        config: Config = None,
        plugins: Paths = (),
        random_state: int | None = None,
    ) -> None:
        self.pretrained = pretrained
        self.steps = steps
        self.overrides = overrides
        self.config = config
        self.plugins = plugins
        self.random_state = random_state

    def _train(self, X: Any, targets: Sequence[Any], params: dict[str, Any]) -> None:
        check_consistent_length(inputs := _inputs(X), targets)
        self._columns = list(inputs[0])
        rows = [row | {"target": target} for row, target in zip(inputs, targets, strict=True)]
        reading = {"steps_first": False} if self._columns == [_NUMBERS] else {"source": self._columns}
        load_engine()
        from seqyard.backend import graphs_released

        with TemporaryDirectory() as folder, graphs_released():
            self.run_ = train(
                "classify",
                data=rows,
                run=Path(folder, "run"),
                pretrained=self.pretrained,
                steps=self.steps,
                overrides={
                    "board.show": "nothing",
                    "params": {"target": "target", **reading, **params},
                    **(self.overrides or {}),
                },
                config=self.config,
                plugins=self.plugins,
                seed=self.random_state,
                quiet=True,
            )
        self.run_.path = Path("<memory>")
        self.run_.settings = self.run_.settings.model_copy(update={"data": ()})

    def _answers(self, X: Any, count: int) -> list[list[Answer]]:
        check_is_fitted(self)
        inputs, run = _inputs(X), self.run_
        if list(inputs[0]) != self._columns:
            wanted = "numeric sequences" if run.reads_series else f"{len(self._columns)} column(s) of text"
            raise InputError(f"X should be {wanted}, as it was in fit.")
        if run.reads_series:
            lines = list(run.series([row[_NUMBERS] for row in inputs]))
        else:
            lines = [run.preprocessor.line_of_cells({"source": list(row.values())}, " ") for row in inputs]
        predictor: Any = run.predictor()
        predictor.width = count  # `Run.answers` gives at most 100.
        return list(predictor.predict(lines, 64, predictor.batches_ahead))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.three_d_array = True
        return tags


class Classifier(ClassifierMixin, _Estimator):
    """Gives each example one label. A blank text gets the labels' shares in training."""

    def fit(self, X: Any, y: Any) -> Self:
        check_classification_targets(y := column_or_1d(y))
        self.classes_, ids, counts = np.unique(y, return_inverse=True, return_counts=True)
        self._names, self._shares = _label_names(self.classes_), counts / len(y)
        self._train(X, [self._names[at] for at in ids], {"label_type": "one", "case_sensitive_labels": True})
        return self

    def predict_proba(self, X: Any) -> Array:
        """`[examples, classes]`, calibrated, in the order of `classes_`."""
        check_is_fitted(self)
        found = [
            {answer.text: answer.score for answer in answers}
            for answers in self._answers(X, len(self._names))
        ]
        return np.array(
            [self._shares if "" in one else [one.get(name, 0) for name in self._names] for one in found]
        )

    def predict(self, X: Any) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


class Regressor(RegressorMixin, _Estimator):
    """Gives each example a number. A blank text gets the mean of training."""

    def fit(self, X: Any, y: Any) -> Self:
        y = column_or_1d(y, dtype=np.float64)
        self._mean = float(np.nanmean(y))
        self._train(X, y.tolist(), {"label_type": "number", "decimal": "."})
        return self

    def predict(self, X: Any) -> Array:
        return np.array(
            [best.details["value"] if best.details else self._mean for best, *_ in self._answers(X, 1)]
        )


def _inputs(X: Any) -> list[dict[str, Any]]:
    """For each example a row with its texts, or with its numbers as `[steps]` or `[channels, steps]`."""
    if isinstance(X, str) or hasattr(X, "toarray") or not len(X):
        raise InputError(
            f"X should be texts or numeric sequences, one for each example; found {repr(X)[:60]}."
        )
    rows = [np.atleast_1d(np.asarray(row, object)) for row in (X.to_numpy() if hasattr(X, "to_numpy") else X)]
    if not any(isinstance(cell, str) for row in rows for cell in row) and any(row.size > 1 for row in rows):
        return [{_NUMBERS: row.astype(np.float64)} for row in rows]
    return [{f"text_{number}": as_line(cell) for number, cell in enumerate(row, 1)} for row in rows]


def _label_names(classes: Array) -> list[str]:
    """What the run calls them: their own names, unless its reader might change one, and then their places."""
    names = list(map(str, classes))
    are_plain = all(map(_PLAIN_NAME.fullmatch, names)) and not missing_labels(names)
    return names if are_plain else list(map(str, range(len(names))))
