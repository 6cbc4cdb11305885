"""Adding labels or tags to a trained run, without forgetting the old ones.

A model that is shown only new labels soon answers nothing else. So unless the new data has enough of the old
ones, the earlier run's examples are trained on again (Robins 1995). The new run keeps them in `fitted`, and
needs neither the earlier run nor its files.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

from seqyard.data.fingerprint import Fingerprint
from seqyard.data.reading import listed
from seqyard.errors import InputError
from seqyard.kinds.words.corpus import Example
from seqyard.spelling import set_option

Splits = Mapping[str, Sequence[Example]]


class EarlierRun(NamedTuple):
    path: str
    trained_on: Fingerprint
    dataset: Callable[[], Any]  # Opens its own


def fingerprint_of(examples: Sequence[Example]) -> Fingerprint:
    parts = (part for line, target, _ in examples for part in (line, str(target)))
    return Fingerprint.of(f"{len(examples):,} examples", parts)


def shortfall(earlier: EarlierRun, old: Set[str], labels: Sequence[Set[str]]) -> str | None:
    """Why examples with these `labels` would not keep the `old` ones in mind, if they would not."""
    if absent := sorted(set(old).difference(*labels)):
        return f"no example of {listed(map(repr, absent), 4)}"
    count = sum(not own or not own.isdisjoint(old) for own in labels)
    if 2 * count < int(earlier.trained_on.size.split()[0].replace(",", "")):
        return f"only {count:,} examples of the old ones, where that run had {earlier.trained_on.size}"
    return None


def to_rehearse(earlier: EarlierRun, own: Splits, lack: str) -> dict[str, Any]:
    """What `fitted` keeps: the earlier run's splits, but for the lines that the new data has too."""
    try:
        splits = earlier.dataset().trained_splits(earlier.trained_on)
    except InputError as error:
        raise InputError(
            f"the data adds to the labels of {earlier.path}, but has {lack}, so the model would forget them. "
            f"That run's own data would be mixed in, but it cannot be read: {error}\n"
            "Put it back, or add examples of the old labels to the new data. To go on and let them be "
            f"forgotten, add {set_option({'training.rehearse': False})}."
        ) from None
    lines = {example.line for examples in own.values() for example in examples}
    kept = {split: [one for one in examples if one.line not in lines] for split, examples in splits.items()}
    return {**kept, "beside": fingerprint_of(own["valid"]).sha256}


def with_rehearsed(
    split: str, own: list[Example], stored: Mapping[str, Any] | None, refit: bool
) -> list[Example]:
    """Other files that are scored as the validation split stay as they are."""
    if not stored or (split != "train" and fingerprint_of(own).sha256 != stored["beside"]):
        return own
    splits = ("train", "valid") if refit and split == "train" else (split,)
    return [*own, *_examples(row for name in splits for row in stored.get(name, ()))]


def _examples(rows: Iterable[Sequence[Any]]) -> Iterable[Example]:
    """JSON has lists for tuples."""
    for line, target, place in rows:
        yield Example(line, tuple(target) if isinstance(target, list) else target, tuple(place))
