"""Reading a plugin's pairs, and holding some out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple
from functools import partial
from itertools import chain
from typing import Any
from unicodedata import normalize

from seqyard.data import quality
from seqyard.data.batch import Batch
from seqyard.data.cache import Arrays, Cache
from seqyard.data.chats import is_chat
from seqyard.data.fingerprint import Fingerprint
from seqyard.data.passes import with_progress
from seqyard.data.reading import warn
from seqyard.errors import InputError
from seqyard.kinds.holdout import HoldOutDataset, by_hash
from seqyard.kinds.pairs.corpus import Pair, examples_of
from seqyard.kinds.pairs.stored import CHUNK, Row, StoredPairs, packed
from seqyard.kinds.stored_split import stored_split
from seqyard.spelling import option

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class PairSplits(HoldOutDataset[StoredPairs]):
    """What the datasets of pairs and of chats share. A batch's `info` has its rows' `pairs`."""

    _most_held_out = 2000

    def comparable(self, split: str, batches: Sequence[Batch]) -> Iterable[str]:
        if split == "train":
            return self._training_inputs()
        return (source for batch in batches for source, _ in batch.info["pairs"])

    def _training_inputs(self) -> Iterable[str]:
        self._note("train", pairs := self._split("train"))
        return (source for source, _ in pairs)

    def units_of(self, batches: Sequence[Batch]) -> Iterable[Sequence[str]]:
        return ([source for source, _ in batch.info["pairs"]] for batch in batches)

    def _note(self, split: str, pairs: StoredPairs) -> None:
        def fingerprint() -> Any:
            return astuple(Fingerprint.of(f"{len(pairs):,} pairs", chain.from_iterable(pairs)))

        self.fingerprints[split] = Fingerprint(*pairs.cache.value("fingerprint", fingerprint))

    def _note_repeats(self, pairs: Sequence[Pair], cache: Cache, others: Mapping[str, StoredPairs]) -> None:
        """Within the training `pairs`, whose `cache` this is, and the `others` splits, and between them."""
        self.notes += cache.value("repeats", lambda: quality.repeats(pairs, "train", "pairs"))
        for split, found in others.items():
            self.notes += quality.repeats(found, split, "pairs")
        wanted = {source for found in others.values() for source, _ in found}
        leaks = cache.given(sorted(wanted))
        sources = set(leaks.value("leaks", lambda: list(wanted.intersection(source for source, _ in pairs))))
        for split, found in others.items():
            numbers = {example.number for example in examples_of(found, found.places())}
            asked = [source for number, (source, _) in enumerate(found) if number in numbers]
            if leaked := sum(source in sources for source in asked):
                self._note_leak(split, leaked, len(asked))

    def _divided(self, whole: StoredPairs) -> tuple[StoredPairs, StoredPairs]:
        share = self._share(min(0.1, self._most_held_out / len(whole)))
        if not (held := by_hash(whole.hashes(), share)).any():
            raise self._cannot_hold_out("it has only one source")
        return whole.where(~held, share), whole.where(held, -share)

    def _read(self, split: str) -> StoredPairs:
        def chunks(rows: Iterator[Row]) -> Iterator[Arrays]:
            return with_progress(
                packed(rows), lambda n: f"Reading {split}: {n * CHUNK:,} pairs", self.log.is_shown
            )

        return StoredPairs(*stored_split(self, split, partial(self._rows, split), chunks))

    def _rows(self, split: str, given: Any) -> Iterator[Row]:
        most, where = self._most_examples(split), self._split_name(split)
        taken = no_source = no_target = 0
        for row in self._checked(given):
            if taken == most:
                warn(f"only the task's first {most:,} pairs are used for the {split} split.")
                break
            if row.source:
                taken, no_target = taken + 1, no_target + (not row.target)
                yield row
            else:
                no_source += bool(row.target)
        if not taken:
            raise InputError(f"{where} has no pairs.")
        if no_source:
            warn(f"{where}: pairs left out for their empty source: {no_source:,}.")
        if no_target:
            warn(f"{where}: pairs with an empty target, which are kept: {no_target:,}.")

    def _checked(self, given: Any) -> Iterator[Row]:
        wanted = f"the task '{self.task.name}' ({self.task.origin}) should yield (source, target) strings"
        if not isinstance(given, Iterable):
            raise InputError(f"{wanted}; it returned a {type(given).__name__}.")
        for number, pair in enumerate(given, 1):
            if (texts := self._texts(pair)) is None:
                raise InputError(f"{wanted}; it yielded {repr(pair)[:80]}.")
            source, target, has_features = texts
            file, line = getattr(pair, "file", None), getattr(pair, "line", None)
            yield Row(
                source, target, file and str(file), line if isinstance(line, int) else number, has_features
            )

    def _texts(self, pair: Any) -> tuple[str, str, bool] | None:
        """The source and the target, stripped and in NFC, and whether the source ends in features."""
        match pair:
            case [str(source), str(target)]:
                features = None
            case [str(source), str(target), str(features)]:
                pass
            case [str(source), str(target), tuple(symbols) | list(symbols)]:
                features = ";".join(map(str, symbols))
            case [messages, str()] if is_chat(messages):
                decoder = option("pretrained", CHAT_MODEL)
                raise InputError(f"the data has chats, which need a pretrained decoder, such as {decoder}.")
            case _:
                return None
        source, target = normalize("NFC", source.strip()), normalize("NFC", target.strip())
        if features is not None and source:
            source += "\t" + normalize("NFC", features.strip()).replace("\t", ";")
        return source, target, features is not None
