"""Telling which file belongs to which split."""

from pathlib import Path

import pytest

from seqyard import InputError
from seqyard.data.splits import find_sources
from support import write


def sources(*entries, **options):
    return {
        split: [Path(path).name for path in paths]
        for split, paths in find_sources(entries, **options).items()
    }


def test_splits_are_told_by_whole_words_in_file_names():
    for name in (
        "x.TRAIN.txt",
        "myDev2.txt",
        "tasks_test_simple.txt",
        "latest.txt",
        "README",
        ".train.txt.swp",
    ):
        write(f"d/{name}", "")
    assert sources("d") == {
        "train": ["x.TRAIN.txt"],
        "valid": ["myDev2.txt"],
        "test": ["tasks_test_simple.txt"],
    }
    assert sources("train=d/README", "train=d/latest.txt", "d")["train"] == ["README", "latest.txt"]
    assert sources("d/README", unnamed="test") == {"test": ["README"]}
    with pytest.raises(InputError, match="--data train=d/README"):
        sources("d/README")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["val.txt", "dev.txt"], r"2 candidates for the valid split: .*dev\.txt, .*val\.txt"),
        (["train_test.txt"], "could be the test or the train split"),
        (["notes.txt"], "no file in it has train"),
        ([], "does not exist"),
    ],
)
def test_unclear_data_is_refused(names, message):
    for name in names:
        write(f"d/{name}", "")
    with pytest.raises(InputError, match=message):
        sources("d")
