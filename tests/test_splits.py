"""Telling which file belongs to which split."""

from pathlib import Path

import pytest

from seqyard import InputError
from seqyard.data.splits import as_entries, find_sources, sources_to_score
from support import write
from table_files import isolated  # noqa: F401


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
    with pytest.raises(InputError, match=r"data={'train': 'd/README"):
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


def found(names, *entries, files="one", unnamed="train"):
    """The sources among `names` in the folder d, as paths within it."""
    for name in names.split():
        write(f"d/{name}", "")
    given = find_sources(entries or ["d"], unnamed, files)
    assert find_sources(as_entries(given), unnamed, files) == given
    folder = Path("d").absolute()
    return {s: " ".join(str(Path(p).relative_to(folder)) for p in paths) for s, paths in given.items()}


@pytest.mark.parametrize("files", ["one", "parallel"])
@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            "train/a.tsv train/x/b.tsv train/README.md dev/a.tsv Test/train.tsv",
            {"train": "train/a.tsv train/x/b.tsv", "valid": "dev/a.tsv", "test": "Test/train.tsv"},
        ),
        ("train.tsv train/old.tsv test/a.tsv", {"train": "train.tsv", "test": "test/a.tsv"}),
        ("train.tsv.01 train.tsv.00", {"train": "train.tsv.00 train.tsv.01"}),
        (
            "train-00000-of-00002-1a2b3c4d.parquet train-00001-of-00002-9f8e7d6c.parquet",
            {"train": "train-00000-of-00002-1a2b3c4d.parquet train-00001-of-00002-9f8e7d6c.parquet"},
        ),
        ("part-1.csv.bz2 part-2.csv.bz2 _SUCCESS", {"train": "part-1.csv.bz2 part-2.csv.bz2"}),
        ("train.tsv.gz eval.tsv", {"train": "train.tsv.gz", "valid": "eval.tsv"}),
        ("train.tsv eval.tsv dev.tsv", {"train": "train.tsv", "valid": "dev.tsv"}),
        ("train.tsv eval.py eval_results.json", {"train": "train.tsv"}),
        ("eval.tsv", {"train": "eval.tsv"}),
        ("words.tsv test.tsv prepare.py", {"train": "words.tsv", "test": "test.tsv"}),
    ],
)
def test_layouts_of_tables(names, expected, files):
    assert found(names, files=files) == expected


@pytest.mark.parametrize(
    "names",
    ["train_100.tsv train_1000.tsv", "train_v1.tsv train_v2.tsv", "train.tsv train.tsv.gz", "a.csv b.csv"],
)
def test_sizes_versions_and_copies_are_not_shards_but_a_glob_joins_them(names):
    with pytest.raises(InputError, match=r"2 candidates for the train split.*glob"):
        found(names, files="parallel")
    assert found(names, "d/*", files="parallel") == found(names, "train=d/*") == {"train": names}


def test_a_glob_is_split_by_names_and_folders():
    assert found("train/a.tsv dev/a.tsv train/b.txt", "d/**/*.tsv") == {
        "train": "train/a.tsv",
        "valid": "dev/a.tsv",
    }
    assert found("a[1].tsv a1.tsv", "d/a[1].tsv") == {"train": "a[1].tsv"}
    with pytest.raises(InputError, match="no file matches"):
        find_sources(["d/*.csv"])
    assert sources_to_score("test", ["d/train/*"], "one") == {
        "test": [str(Path(f"d/train/{name}").absolute()) for name in ("a.tsv", "b.txt")]
    }


def test_a_missing_shard_is_pointed_out():
    with pytest.raises(InputError, match=r"one of 3 shards, but 2 of them .*/train-\*-of-00003\*\.tsv"):
        found("train-00000-of-00003.tsv train-00002-of-00003.tsv")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("the-last-train.txt harbour.txt", {"train": "."}),
        ("night-train.txt acid-test.txt dev-diary.txt harbour.txt", {"train": "."}),
        ("the-last-train.txt a-test-of-wills.txt", {"train": "."}),
        ("01-train.txt 02-ship.txt", {"train": "."}),
        ("main.py train.csv test.json test/test_a.py requirements-dev.txt", {"train": "."}),
        ("setup.py train/loop.py eval/score.py", {"train": "."}),
        (
            "book.txt valid.txt test.txt cover.jpg",
            {"train": "book.txt", "valid": "valid.txt", "test": "test.txt"},
        ),
        ("the-last-train.txt books/a.md test.txt", {"train": "books the-last-train.txt", "test": "test.txt"}),
        ("a.train.txt a.test.txt notes.txt", {"train": "a.train.txt", "test": "a.test.txt"}),
        ("big_train.txt small_dev.txt vocab.txt", {"train": "big_train.txt", "valid": "small_dev.txt"}),
        ("train.txt.gz train.json prepare.py", {"train": "train.txt.gz"}),
        ("train.jsonl valid.jsonl", {"train": "train.jsonl", "valid": "valid.jsonl"}),
        ("train/a.py test/a.py README.md", {"train": "train", "test": "test"}),
    ],
)
def test_layouts_of_text(names, expected):
    assert found(names, files="folder") == expected


def test_texts_given_one_by_one():
    names = "the-last-train.txt the-acid-test.txt war_and_peace_test.txt war_and_peace.txt"
    assert found(names, *(f"d/{name}" for name in names.split()), files="folder") == {
        "train": "the-last-train.txt the-acid-test.txt war_and_peace.txt",
        "test": "war_and_peace_test.txt",
    }


def test_a_plugin_of_batches_gets_a_folder_whose_names_tell_no_split():
    names = "0_ann.wav yes/1.wav testing_list.txt validation_list.txt"
    assert found(names, files="folder", unnamed=None) == {"train": "."}


def test_notes_say_what_went_where_and_stay_short():
    for name in ("dev.tsv", "eval.tsv", "extra.tsv", "README.md", *(f"train-{n}.tsv" for n in range(300))):
        write(f"d/{name}", "")
    assert find_sources(["d"], "train").notes() == [
        "Train data: d/train-0.tsv, d/train-1.tsv, d/train-2.tsv, d/train-3.tsv and 296 more",
        "Valid data: d/dev.tsv",
        "Passed over: d/eval.tsv (the valid split has other data)",
        "Passed over: d/extra.tsv (the name tells no split; data={'train': FILE} adds a file)",
    ]
