"""A forecast's parameters, and telling what each column of its table is for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, field_validator

from seqyard.data.reading import listed
from seqyard.data.tables.columns import names_an_id
from seqyard.data.values.labels import commonest_spellings
from seqyard.errors import InputError
from seqyard.kinds.forecast.cells import Cells
from seqyard.kinds.forecast.time_columns import repeats_the_time, time_columns
from seqyard.plugin.params import Params

Columns = int | str | list[int | str] | None
Steps = Annotated[int, Field(gt=0, le=10_000)]
Level = Annotated[float, Field(gt=0, lt=1)]
Days = Annotated[str, Field(pattern=r"^\d+d$")]

_ROWS_COMPARED = 1000
_MOST_CATEGORIES = 100


class ForecastParams(Params):
    """What every forecast has. What is None is chosen from the training rows."""

    time: Columns = None  # Several are joined, as a date and a time of day are.
    target: Columns = None
    id: Columns = None
    covariates: Columns = None
    past_covariates: Columns = None
    static_covariates: Columns = None
    absent: Literal["missing", "zero"] | None = None  # What it means that a time has no row
    quantiles: tuple[Level, ...] = (0.1, 0.9)
    horizon: Steps | None = None
    context: Steps | None = None
    season: Steps | None = None
    split: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] | tuple[Days, Days, Days] = (
        0.7,
        0.15,
        0.15,
    )
    leave_out: NonNegativeInt = 0  # The newest steps, which a backtest keeps from the model
    version: Literal[1, 2, 3] = 3  # Of the method, as `versions.py` lists them
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None

    @field_validator("quantiles", mode="before")
    @classmethod
    def _one_or_several(cls, levels: Any) -> Any:
        return [levels] if isinstance(levels, float) else levels

    @field_validator("split")
    @classmethod
    def _shares_or_counts(cls, sizes: Any) -> Any:
        numbers = [float(str(size).removesuffix("d")) for size in sizes]
        if not all(numbers[:2]) or not (sum(numbers) <= 1 + 1e-9 or all(n.is_integer() for n in numbers)):
            raise ValueError(
                "should be three shares that add up to 1, or three counts; only the last may be 0"
            )
        return sizes


@dataclass
class Roles:
    """The columns of each role. A covariate has its categories, or None if it is a number.

    The `covariates` whose future is known come first, then the `past` ones, and then the `static` ones.
    """

    time: list[str]
    id: list[str]
    targets: list[str]
    covariates: dict[str, list[str] | None]
    past: list[str] = field(default_factory=list)
    static: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, cells: Cells, params: ForecastParams) -> "Roles":
        time, ids, targets, future, past, static = (
            cells.names(getattr(params, role), role)
            for role in ("time", "id", "target", "covariates", "past_covariates", "static_covariates")
        )
        known = future + past + static
        if twice := [name for name, count in Counter([*time, *ids, *targets, *known]).items() if count > 1]:
            raise InputError(
                f"the column '{twice[0]}' is named twice in params.time, id, target and the covariates."
            )
        time = time or time_columns(
            cells, [name for name in cells.columns if name not in ids + targets + known]
        )
        free = [name for name in cells.columns if name not in time + ids + targets + known]
        numbers = [name for name in free if cells.holds_numbers(name) and not _counts_rows(cells, name)]
        calendar = [name for name in free if repeats_the_time(cells, name)]
        if params.id is None:
            ids = _id_columns(cells, time, [name for name in free if name not in numbers])
        if not (targets := targets or [name for name in numbers if name not in ids + calendar]):
            raise InputError(
                f"{cells.where()}: there is no column of numbers to forecast among "
                f"{listed(map(repr, cells.columns), 20)}. Name it in params.target."
            )
        return cls(time, ids, targets, {name: _categories(cells, name) for name in known}, past, static)

    def covariates_in(self, cells: Cells) -> dict[str, list[str] | None]:
        """`covariates`, under their names as that table spells them."""
        names = cells.names(list(self.covariates), "covariates")
        return dict(zip(names, self.covariates.values(), strict=True))

    def widths(self) -> list[int]:
        """How many of `known` have a known future, how many are past, and how many are static."""
        past, static = (
            sum(1 if (found := self.covariates[name]) is None else len(found) for name in names)
            for names in (self.past, self.static)
        )
        return [len(self.known()) - past - static, past, static]

    def ahead(self) -> list[str]:
        """The covariates that the rows to forecast must have."""
        return [name for name in self.covariates if name not in self.past + self.static]

    def known(self) -> list[str]:
        """The covariates as a model reads them, with one for each category."""
        return [
            label
            for name, categories in self.covariates.items()
            for label in ([name] if categories is None else [f"{name}={one}" for one in categories])
        ]


def _counts_rows(cells: Cells, name: str) -> bool:
    """Whether it is an id, or the index that pandas writes without a name."""
    first = cells.columns[name][:_ROWS_COMPARED]
    return names_an_id(name) or (
        name == "1" and len(set(first)) == len(first) and all(map(str.isdecimal, first))
    )


def _id_columns(cells: Cells, time: Sequence[str], free: Sequence[str]) -> list[str]:
    """Where most times repeat, the columns of names that tell those rows apart."""
    ids: list[str] = []

    def distinct(names: Sequence[str]) -> int:
        return len(set(cells.joined([*time, *names], "id", "\t")))

    if distinct([]) < 0.75 * len(cells):
        for name in free:
            if len(set(cells.columns[name])) <= len(cells) / 3 and distinct([*ids, name]) > 1.2 * distinct(
                ids
            ):
                ids.append(name)
    return ids


def _categories(cells: Cells, name: str) -> list[str] | None:
    if cells.holds_numbers(name):
        return None
    found = sorted(set(commonest_spellings(filter(None, cells.columns[name])).values()))
    if len(found) > _MOST_CATEGORIES:
        raise InputError(
            f"the covariate '{name}' has {len(found):,} categories, and the limit is {_MOST_CATEGORIES}."
        )
    return found
