"""fastText's format, and a folder for each class."""

import gzip
from pathlib import Path

import pytest

from seqyard import InputError, read_labelled
from seqyard.data.reading import RULES, ReadLog, reading
from seqyard.data.splits import find_sources, sources_to_score
from support import opened, write

MAIL = {
    "ham": ["see you at noon", "Dear Ann,\n\nthanks", "call me"],
    "spam, maybe": ["win now", "free pills"],
}
STRAYS = (
    ".DS_Store",
    "README.md",
    "ham/.DS_Store",
    "ham/Thumbs.db",
    "ham/README",
    "ham/0.txt~",
    "__MACOSX/a",
)


def folders(root, classes=MAIL, strays=STRAYS, suffix=".txt"):
    for label, texts in classes.items():
        for number, text in enumerate(texts):
            write(f"{root}/{label}/{number}{suffix}", text + "\n")
    for name in strays:
        write(f"{root}/{name}", "stray")
    return [(text, [label]) for label, texts in classes.items() for text in texts]


def sources(*data):
    found = find_sources(data, "train", "classes")
    return {split: [str(Path(p).relative_to(Path.cwd())) for p in paths] for split, paths in found.items()}


@pytest.mark.parametrize("name", ["cooking.train", "a.txt", "a.csv", "a.tsv", "a.txt.gz"])
@pytest.mark.parametrize(
    "line",
    [
        "__label__c# __label__a-b Yes, it is",
        "__label__c#\t__label__a-b\tYes, it is",
        "__label__c# , __label__a-b , Yes, it is",
        "__label__c#, __label__a-b, Yes, it is",
        "Yes, it is __label__c# __label__a-b __label__c#",
    ],
)
def test_labels_stand_anywhere_in_a_line(name, line):
    saved = f"\ufeff{line}\r\n\r\n__label__b no\r\n".encode()
    Path(name).write_bytes(gzip.compress(saved) if name.endswith(".gz") else saved)
    found = list(read_labelled(name))
    assert found == [("Yes, it is", ["c#", "a-b"]), ("no", ["b"])]
    assert [one.line for one in found] == [1, 3]


def test_a_line_with_no_label_is_counted():
    write("a.txt", "my export\n__label__a one\n__label__b two\n")
    with pytest.warns(UserWarning, match="no label: 1, the first at line 1"):
        assert len(list(read_labelled("a.txt"))) == 2


def test_tables_of_such_labels_stay_tables():
    wanted = [(f"my text {n}", f"__label__{'ab'[n % 2]}") for n in range(12)]
    write("a.tsv", "label\ttext\n" + (rows := "".join(f"{label}\t{text}\n" for text, label in wanted)))
    write("b.csv", rows.replace("\t", ","))
    assert list(read_labelled("a.tsv")) == list(read_labelled("b.csv")) == wanted
    with reading(ReadLog({RULES: 2})):  # A stored run
        assert list(read_labelled(write("c.tsv", rows))) == wanted


@pytest.mark.parametrize(("more", "label_type"), [("", "one"), ("__label__a __label__b both\n", "several")])
def test_a_line_is_asked_without_its_labels(more, label_type):
    write("a.txt", "".join(f"__label__{'ab'[n % 2]} text {n}\n" for n in range(20)) + more)
    data = opened("classify", "a.txt").preprocessor
    assert (data.label_type, data.labels.names) == (label_type, ["a", "b"])
    assert data.words("__label__a text 3 __label__b") == ["text", "3"]


@pytest.mark.parametrize("suffix", [".txt", "", ".eml"])
def test_the_folder_is_the_label(suffix):
    wanted = folders("mail", suffix=suffix)
    assert list(read_labelled("mail")) == wanted
    assert sources("mail") == {"train": ["mail"]}


def test_a_folders_name_is_one_label():
    folders("mail", {name: [f"{name} text {n}" for n in range(9)] for name in ("a", "a,b", "b")})
    data = opened("classify", "mail").preprocessor
    assert (data.label_type, data.labels.names) == ("one", ["a", "a,b", "b"])


def test_what_is_no_text_of_a_class_is_named():
    wanted = folders("mail", strays=["urls.txt", "unsup/1.txt"])
    Path("mail/ham/a.png").write_bytes(b"\x89PNG\0")
    with pytest.warns(UserWarning, match="urls.txt, ham/a.png, unsup"):
        assert list(read_labelled("mail")) == wanted
    Path("photos/cat").mkdir(parents=True)
    Path("mail/ham/a.png").rename("photos/cat/a.png")
    with pytest.raises(InputError, match=r"hold no plain text, only cat/a\.png"):
        list(read_labelled("photos"))


@pytest.mark.parametrize(("train", "test"), [("train", "test"), ("news-bydate-train", "news-bydate-test")])
def test_each_split_may_have_a_folder_of_classes(train, test):
    folders(f"news/{train}"), folders(f"news/{test}"), write("news/README", "a"), write("news/all.vocab", "a")
    wanted = {"train": [f"news/{train}"], "test": [f"news/{test}"]}
    assert sources("news") == sources(f"news/{train}", f"news/{test}") == wanted
    assert list(sources_to_score("valid", [f"news/{test}"], "classes")) == ["valid"]


def test_a_class_may_be_called_anything():
    wanted = folders("tickets", {"license": ["a", "b"], "testing": ["c"], "training": ["d"]}, ())
    assert sources("tickets") == {"train": ["tickets"]}
    assert list(read_labelled("tickets")) == wanted


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        (["train/a.txt", "test/a.txt"], {"train": ["d/train/a.txt"], "test": ["d/test/a.txt"]}),
        (["all.csv", "notes/1", "notes/2", "notes/3"], {"train": ["d/all.csv"]}),
        (["train.txt", "notes/1", "notes/2", "notes/3"], {"train": ["d/train.txt"]}),
        (["train/a.txt", "notes/1"], {"train": ["d/train/a.txt"]}),
    ],
)
def test_folders_of_tables_are_no_classes(files, wanted):
    for name in files:
        write(f"d/{name}", "a note" if "notes" in name else "one\ta\ntwo\tb\n")
    assert sources("d") == wanted
