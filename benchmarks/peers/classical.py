"""The methods that need no neural network, each trained on the training file and scored on the test file.

python -m peers.classical svm|svm_abstaining|fasttext|crfsuite|ridge FOLDER
"""

import csv
import json
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np


def _intents(folder: Path, split: str) -> list[tuple[str, ...]]:
    with (folder / f"{split}.csv").open(encoding="utf-8", newline="") as file:
        return list(zip(*list(csv.reader(file))[1:], strict=True))


def _fitted_svm(folder: Path) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    return make_pipeline(make_union(words, letters), LinearSVC()).fit(*_intents(folder, "train"))


def svm(folder: Path, scratch: Path) -> dict[str, float]:
    return {"accuracy": _fitted_svm(folder).score(*_intents(folder, "test"))}


def svm_abstaining(folder: Path, scratch: Path) -> dict[str, float]:
    """It rejects under the margin that makes the most right decisions on the validation questions."""
    model = _fitted_svm(folder)

    def margins(split: str) -> tuple[Any, Any]:
        """Of the right answers in scope, with -inf for the wrong ones, and of those out of scope."""
        texts, labels = _intents(folder, split)
        inside = model.decision_function(texts)
        outside = model.decision_function(_intents(folder, f"oos_{split}")[0])
        is_right = model.classes_[inside.argmax(axis=1)] == np.array(labels)
        return np.where(is_right, inside.max(axis=1), -np.inf), outside.max(axis=1)

    right, outside = margins("val")
    threshold = max(
        np.unique(right), key=lambda at: (right >= at).sum() * np.isfinite(at) + (outside < at).sum()
    )
    right, outside = margins("test")
    return {"known_right": np.mean(right >= threshold), "unknown_rejected": np.mean(outside < threshold)}


def fasttext(folder: Path, scratch: Path) -> dict[str, float]:
    import fasttext

    for split in ("train", "test"):
        rows = list(zip(*_intents(folder, split), strict=True))
        np.random.default_rng(0).shuffle(rows)  # It reads them in order, and they are sorted by label.
        lines = (
            " ".join([f"__label__{label}", *re.findall(r"\w+|\S", text.lower())]) for text, label in rows
        )
        (scratch / split).write_text("\n".join(lines), "utf-8")
    options = {"epoch": 50, "lr": 0.5, "wordNgrams": 2, "thread": 2, "verbose": 0}
    return {
        "accuracy": fasttext.train_supervised(str(scratch / "train"), **options).test(str(scratch / "test"))[
            1
        ]
    }


def _sentences(folder: Path, split: str) -> list[list[tuple[str, ...]]]:
    """Each as its words and its tags."""
    (path,) = folder.glob(f"*{split}.conll*")
    found = []
    for block in path.read_text("utf-8").strip().split("\n\n"):
        rows = [line.split("\t") for line in block.split("\n")]
        pairs = [row[1:4:2] for row in rows if row[0].isdecimal()] if path.suffix == ".conllu" else rows
        found.append(list(zip(*pairs, strict=True)))
    return found


def _features(words: tuple[str, ...]) -> list[list[str]]:
    around = ["<s>", "<s>", *map(str.lower, words), "</s>", "</s>"]
    return [
        [
            *(f"w{offset}={around[at + offset]}" for offset in range(5)),
            *(f"p={word[:n].lower()}" for n in range(1, 5)),
            *(f"s={word[-n:].lower()}" for n in range(1, 5)),
            f"shape={word.istitle()},{word.isupper()},{any(map(str.isdigit, word))},{'-' in word}",
        ]
        for at, word in enumerate(words)
    ]


def crfsuite(folder: Path, scratch: Path) -> dict[str, float]:
    import pycrfsuite
    from seqeval import metrics

    trainer = pycrfsuite.Trainer("ap", {"max_iterations": 20}, verbose=False)
    for words, tags in _sentences(folder, "train"):
        trainer.append(_features(words), tags)
    trainer.train(str(scratch / "model"))
    tagger = pycrfsuite.Tagger()
    tagger.open(str(scratch / "model"))
    test = _sentences(folder, "test")
    both = [list(tags) for _, tags in test], [tagger.tag(_features(words)) for words, _ in test]
    spans = {"span_f1": metrics.f1_score(*both)} if "O" in tagger.labels() else {}
    return {"token_accuracy": metrics.accuracy_score(*both), **spans}


def ridge(folder: Path, scratch: Path) -> dict[str, float]:
    """From the last 336 steps of each column, less their mean, to its next 96."""
    from sklearn.linear_model import Ridge

    values = np.loadtxt(folder / "ETTh1.csv", delimiter=",", skiprows=1, usecols=range(1, 8))
    values = (values - values[:8640].mean(axis=0)) / values[:8640].std(axis=0)

    def windows(rows: Any) -> tuple[Any, Any]:
        found = np.lib.stride_tricks.sliding_window_view(rows, 432, axis=0).reshape(-1, 432)
        found = found - found[:, :336].mean(axis=1, keepdims=True)
        return found[:, :336], found[:, 336:]

    history, future = windows(values[11_520 - 336 : 14_400])
    return {"mse": float(np.mean((Ridge().fit(*windows(values[:8640])).predict(history) - future) ** 2))}


if __name__ == "__main__":
    method = {one.__name__: one for one in (svm, svm_abstaining, fasttext, crfsuite, ridge)}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as place:
        print(json.dumps({"peer": sys.argv[1], **method(Path(sys.argv[2]), Path(place))}))
