"""What a forecast knows of its training table, and the way from a table to windows and back."""

import math
from collections.abc import Collection, Sequence
from dataclasses import asdict
from itertools import product
from typing import Any

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.data.values.times import TimeStyle
from seqyard.errors import InputError
from seqyard.kinds.forecast.cells import Cells
from seqyard.kinds.forecast.clock import Clock
from seqyard.kinds.forecast.closures import closed_slots
from seqyard.kinds.forecast.columns import ForecastParams, Roles
from seqyard.kinds.forecast.first_rules import has_first_rules, rows_by_first_rules
from seqyard.kinds.forecast.gaps import end_together, require_absent_rule
from seqyard.kinds.forecast.reader import BETWEEN_IDS, Reader
from seqyard.kinds.forecast.series import Rows, Scales, Series, in_units, scales_of_rows
from seqyard.kinds.forecast.sizes import Sizes
from seqyard.kinds.forecast.splits import Divided
from seqyard.kinds.forecast.versions import Method, method_of
from seqyard.kinds.preprocessor import Preprocessor

INTERVAL = (0.1, 0.5, 0.9)  # Every model has these quantiles, and is judged by them.
_SHOWN = 6  # Values


class ForecastPreprocessor(Preprocessor):
    """`fitted` has the columns' `roles`, the `clock`, the `sizes`, the `quantiles`, each series' `scales`,
    the slots at which single series are `closed`, whether the series `end_together`, and the `conventions` by
    which the table wrote its dates and numbers."""

    params: ForecastParams

    @property
    def roles(self) -> Roles:
        return Roles(**self.fitted["roles"])

    @property
    def clock(self) -> Clock:
        return Clock(**self.fitted["clock"])

    @property
    def sizes(self) -> Sizes:
        return Sizes(**self.fitted["sizes"])

    @property
    def quantiles(self) -> list[float]:
        """Those that the model gives. Its mean comes after them."""
        return list(self.fitted.get("quantiles", INTERVAL))

    @property
    def method(self) -> Method:
        return method_of(self.params.version, self.fitted)

    def read(self, cells: Cells, is_training: bool, known_ids: Collection[str]) -> tuple[Rows, TimeStyle]:
        """The rows of a split's table. The first table settles how later ones are read."""
        if has_first_rules(self.fitted):
            return rows_by_first_rules(cells, self.params, self.fitted)
        reader = Reader(cells, self.params, self.fitted, "train" if is_training else "score")
        return reader.rows(known_ids), reader.style

    def fit(self, divided: Divided, valid_steps: int, file: str) -> None:
        """On the training rows. Only the scales and the closures change when a run is fine-tuned."""
        (series, cuts), is_new = divided, "sizes" not in self.fitted
        if is_new:
            train = [series.values[start:end, : series.targets] for start, end in cuts[:, :2] if end > start]
            if self.method.has_mean:
                self.fitted["quantiles"] = sorted({*INTERVAL, *self.params.quantiles})
            self.fitted["sizes"] = asdict(Sizes.of(self.params, self.method, self.clock, train, valid_steps))
        self.require_sizes()
        self.set_params(season=self.sizes.season, horizon=self.sizes.horizon, context=self.sizes.context)
        self._fit_scales(divided)
        if len(series.ids) > 1 and not has_first_rules(self.fitted):
            self._fit_closures(series)
        if self.method.aligns_series:
            self.fitted["end_together"] = end_together(series)
        self.require_absent_rule(series, file)

    def require_sizes(self) -> None:
        for name in ("horizon", "context", "season"):
            if getattr(self.params, name) not in (None, built := getattr(self.sizes, name)):
                raise InputError(
                    f"params.{name} is {getattr(self.params, name)}, and the model was built for {built}."
                )

    def require_absent_rule(self, series: Series, file: str) -> None:
        if self.params.absent is None and self.method.aligns_series:
            require_absent_rule(series, self.closures_of(series.ids), file)

    def scales_of(self, ids: Sequence[str]) -> Scales:
        """The training rows' scales. They are NaN for a series that had none."""
        unknown = np.full((3, len(self.roles.targets)), np.nan)
        own = np.array([self.fitted["scales"].get(name, unknown) for name in ids], np.float64)
        shared = np.broadcast_to(self.fitted["covariate_scales"], (len(own), 3, len(self.roles.known())))
        return Scales(*np.concatenate([own, shared], axis=2).swapaxes(0, 1))

    def windows_at(self, series: Series, own: Array, origins: Array) -> Batch:
        """The series numbered `own`, each at its origin. One that is new is scaled by its context."""
        starts = np.maximum(origins - self.sizes.context, series.bounds[own])
        recent = series.scales(
            starts, np.minimum(origins, series.bounds[own + 1]), self.method.sizes_constants
        )
        known = self.scales_of([series.ids[at] for at in own])
        scales = Scales(*np.where(np.isnan(known.center), recent, known))
        return series.windows(own, origins, origins, self.sizes, scales, self.roles.widths())

    def closures_of(self, ids: Sequence[str]) -> Array:
        """`[S, slots]`, true where a series is closed although others are open."""
        closed = np.zeros((len(ids), self.clock.slots), bool)
        for at, name in enumerate(ids):
            closed[at, self.fitted.get("closed", {}).get(name, [])] = True
        return closed

    def interval(self, predictions: Array) -> Array:
        """`[..., 3]`: the 10% quantile, the median and the 90% quantile."""
        return predictions[..., [self.quantiles.index(level) for level in INTERVAL]]

    def mean(self, predictions: Array) -> Array:
        """The median stands in where the model has no mean."""
        return predictions[..., -1 if self.method.has_mean else 1]

    def outputs(self) -> dict[str, int]:
        """What `predict` writes for a target, as each column's suffix and its place in the predictions."""
        if lacking := [level for level in self.params.quantiles if level not in self.quantiles]:
            raise InputError(
                f"params.quantiles has {lacking[0]}, and the model was built for {self.quantiles}. Train a "
                "model with that quantile."
            )
        found = {"": self.quantiles.index(0.5)}
        found |= {f"_q{100 * q:02g}": self.quantiles.index(q) for q in sorted(self.params.quantiles)}
        return found | {"_mean": -1} if self.method.has_mean else found

    def rows(self, window: Batch, values: Array, steps: Array, style: TimeStyle) -> list[dict[str, Any]]:
        """Some `steps` of one window's forecast, from its `values` `[H, C, Q + 1]` in the table's units."""
        roles, clock, outputs = self.roles, self.clock, self.outputs()
        ids = dict(zip(roles.id, window.info["id"][0].split(BETWEEN_IDS, len(roles.id) - 1), strict=False))
        columns = sorted(product(range(len(roles.targets)), outputs), key=lambda column: column[1] == "_mean")
        rows = []
        for step in steps.tolist():
            row = {**ids, " ".join(roles.time): clock.written(window.x["position"][0] + step, style)}
            for target, suffix in columns:
                value = values[step, target, outputs[suffix]]
                row[roles.targets[target] + suffix] = self.rounded(value, window, target)
            rows.append(row)
        return rows

    def rounded(self, value: float, window: Batch, target: int) -> float | None:
        """To five digits of the target's spread. NaN becomes None."""
        digits = 4 - math.floor(math.log10(window.info["spread"][0, target]))
        return None if math.isnan(value) else round(float(value), digits) + 0.0

    def describe(self, row: Batch) -> tuple[str, str]:
        """The first target's last few values, and its next few."""
        history = in_units(row, row.inputs, row.x["observed"])[0, -_SHOWN:, 0]
        future = in_units(row, row.labels, row.mask)[0, :, 0]
        return f"{self.title(row)}: ... {self.shown(history, row)}", self.shown(future, row)

    def name(self, series: str, column: int) -> str:
        return " ".join([*series.split(BETWEEN_IDS), self.roles.targets[column]]).strip()

    def title(self, row: Batch, column: int = 0) -> str:
        style = TimeStyle(**self.fitted.get("conventions", {}).get("times", {}))
        return (
            f"{self.name(row.info['id'][0], column)} before {self.clock.written(row.x['position'][0], style)}"
        )

    def shown(self, values: Array, row: Batch) -> str:
        digits = max(0, 1 - math.floor(math.log10(row.info["spread"][0, 0])))
        texts = ["?" if np.isnan(value) else f"{value:.{digits}f}" for value in values[:_SHOWN]]
        return " ".join(texts + ["..."] * (len(values) > _SHOWN))

    def _fit_scales(self, divided: Divided) -> None:
        """A target is scaled for each series, and a covariate for all of them together."""
        (series, cuts), width = divided, divided.series.targets
        scales = series.scales(cuts[:, 0], cuts[:, 1], self.method.sizes_constants)
        is_empty = np.isnan(scales.center[:, :width]).all(axis=0)
        if is_empty.any():
            raise InputError(
                f"the column '{self.roles.targets[is_empty.argmax()]}' has no value in the training rows. "
                "Choose others with params.target."
            )
        self.fitted["scales"] = {
            name: [[None if math.isnan(value) else value for value in row] for row in own.tolist()]
            for name, own in zip(series.ids, np.stack(scales, axis=1)[..., :width], strict=True)
        }
        known = np.concatenate([series.values[start:end, width:] for start, end in cuts[:, :2]])
        self.fitted.setdefault("covariate_scales", np.nan_to_num(scales_of_rows([known]))[:, 0].tolist())

    def _fit_closures(self, series: Series) -> None:
        slots, day = self.clock.slots, round(self.clock.periods().get("day", 1))
        closed: dict[str, list[int]] = {}
        for name, first, has_value in zip(
            series.ids, series.firsts, np.split(series.observed, series.bounds[1:-1]), strict=True
        ):
            if slots > 1 and has_value.any() and not has_value.all():
                steps = first + np.flatnonzero(has_value)
                found = closed_slots(steps, slots, 1 if slots % day else day, len(series.ids))
                closed |= {name: np.flatnonzero(found).tolist()} if found.any() else {}
        self.fitted.pop("closed", None)
        self.fitted |= {"closed": closed} if closed else {}
