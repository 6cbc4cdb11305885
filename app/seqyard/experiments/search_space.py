"""What a sweep varies. Each value is kept as the text that `--set` would be given."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any, NamedTuple

from seqyard.config.layers import Overrides, flattened
from seqyard.config.schema import Settings
from seqyard.errors import InputError
from seqyard.kinds.base import Kind
from seqyard.spelling import option

# `["KEY=A,B", "KEY=LOW..HIGH"]`, or a mapping from each key to such a text, a list, or a tuple `(low, high)`
Vary = Mapping[str, Any] | Iterable[str]

_NUMBER = r"\s*([-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)\s*"
_ITEM = re.compile(r"""(?:"[^"]*"|'[^']*'|\[[^]]*]|[^,])+""")
_LOG_FROM = 8  # A range that spans this factor is searched on a log scale.


class Range(NamedTuple):
    low: float
    high: float
    is_whole: bool

    def ends(self) -> list[str]:
        return [str(int(end) if self.is_whole else end) for end in (self.low, self.high)]

    def suggest(self, trial: Any, key: str) -> str:
        log = self.low > 0 and self.high >= _LOG_FROM * self.low
        if self.is_whole:
            return str(trial.suggest_int(key, int(self.low), int(self.high), log=log))
        rounded = float(f"{trial.suggest_float(key, self.low, self.high, log=log):.3g}")
        return repr(min(max(rounded, self.low), self.high))


class Space(dict[str, Range | list[str]]):
    @classmethod
    def of(cls, vary: Vary) -> "Space":
        if isinstance(vary, Mapping):
            vary = [f"{key}={_spelt(values)}" for key, values in vary.items()]
        space = cls()
        for text in [vary] if isinstance(vary, str) else vary:
            key, _, values = (part.strip() for part in text.partition("="))
            if not key or not _ITEM.search(values) or key in space:
                fault = "it is given twice" if key in space else "write it as KEY=A,B,C or KEY=LOW..HIGH"
                raise InputError(f"{option('vary', text)}: {fault}.")
            if key == "training.seed":
                raise InputError(
                    f"{option('vary', key)} would pick a lucky seed. Use {option('seeds', metavar='N')}."
                )
            if ends := re.fullmatch(rf"{_NUMBER}\.\.{_NUMBER}", values):
                low, high = map(float, ends.groups())
                if not -math.inf < low < high < math.inf:
                    raise InputError(f"{option('vary', text)}: the first number should be the lower.")
                space[key] = Range(low, high, all(end.lstrip("+-").isdecimal() for end in ends.groups()))
            else:
                space[key] = list(dict.fromkeys(item.strip() for item in _ITEM.findall(values)))
        return space

    @classmethod
    def around(cls, settings: Settings, kind: Kind, fixed: Iterable[str]) -> "Space":
        """The default one. `settings` have nothing left open, and the keys in `fixed` stay as they are."""
        known, rate = dict(flattened(settings.model_dump())), settings.optimizer.learning_rate
        vary = {"optimizer.learning_rate": f"{rate / 4:.3g}..{rate * 3:.3g}", **kind.searched}
        units, step = known.get("model.units"), 2 * known.get("model.heads", 1)
        if isinstance(units, int) and not (settings.pretrained or settings.training.init_from):
            vary["model.units"] = ",".join(
                str(step * math.ceil(units * share / step)) for share in (0.5, 1, 1.5)
            )
        return cls.of({key: text for key, text in vary.items() if key in known.keys() - set(fixed)})

    def grid(self) -> list[dict[str, str]] | None:
        """Every combination, unless there is a range."""
        lists = [values for values in self.values() if isinstance(values, list)]
        return (
            [dict(zip(self, row, strict=True)) for row in product(*lists)]
            if len(lists) == len(self)
            else None
        )

    def suggest(self, trial: Any) -> dict[str, str]:
        return {
            key: values.suggest(trial, key)
            if isinstance(values, Range)
            else trial.suggest_categorical(key, values)
            for key, values in self.items()
        }


def as_texts(overrides: Overrides) -> list[str]:
    """As `KEY=VALUE` strings."""
    if isinstance(overrides, Mapping):
        return [f"{key}={_text(value)}" for key, value in flattened(overrides)]
    return [overrides] if isinstance(overrides, str) else list(overrides)


def _spelt(values: Any) -> str:
    if isinstance(values, str):
        return values
    if isinstance(values, tuple) and len(values) == 2:
        return "..".join(map(_text, values))
    return ",".join(map(_text, values if isinstance(values, Iterable) else [values]))


def _text(value: Any) -> str:
    return json.dumps(value.item() if hasattr(value, "item") else value, ensure_ascii=False, default=str)
