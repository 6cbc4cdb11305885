"""What only one example has is in no file of a run or of its exports."""

import csv
import json
import random
from pathlib import Path

import pytest

import seqyard
from seqyard.text.one_offs import one_off_words
from support import EXAMPLE_DATA, TINY, eagerly, opened, write, write_pairs

RNG = random.Random(0)
CARDS = ["".join(RNG.choices("0123456789", k=16)) for _ in range(12)]
SECRETS = [*CARDS, "90210", "Zebulon", "quixote", "Anna", "Annabel", "kowalczyk77"]
TICKETS = list(csv.reader(EXAMPLE_DATA["classify"].read_text().splitlines()))[1:61]
ORDINARY = [text for text, _ in TICKETS]
# Each secret is in one example: twice, and in several copies of it.
PRIVATE = [
    copy
    for secret, text in zip(SECRETS, ORDINARY, strict=False)
    for line in [f"{text} for {secret} yes {secret}"]
    for copy in (line, line, line.upper(), f"{line} !")
]
TEXTS = ORDINARY + PRIVATE


def leaked(tokens):
    whole = {token.strip("^$▁").lower() for token in tokens}
    return [secret for secret in SECRETS if secret.lower() in whole]


def in_files(folder):
    """The secrets that are too long to occur by chance among the weights."""
    content = b"".join(file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()).lower()
    return [secret for secret in SECRETS if len(secret) > 5 and secret.lower().encode() in content]


def labelled(name, texts):
    rows = (json.dumps({"text": text, "label": "ab"[len(text) % 2]}) for text in texts)
    return write(Path(f"{name}.jsonl"), "\n".join(rows))


def tagged(name, texts):
    rows = (
        json.dumps({"tokens": words, "tags": ["B-id" if word in SECRETS else "O" for word in words]})
        for words in map(str.split, texts)
    )
    return write(Path(f"{name}.jsonl"), "\n".join(rows))


def paired(name, texts):
    write_pairs(Path(f"{name}.tsv"), [(text, f"{start} {text}") for text in texts for start in ("re", "on")])


def lines(name, texts):
    write(Path(f"{name}.txt"), "\n".join(texts * 5))


def splits(save):
    save("train", TEXTS)
    save("valid", [f"{text} please" for text in ORDINARY[:20]])
    return sorted(map(str, [*Path().glob("train.*"), *Path().glob("valid.*")]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("task", "save", "params"),
    [
        ("classify", labelled, {}),
        ("tag", tagged, {}),
        ("pairs", paired, {"source_unit": "word", "target_unit": "word"}),
        ("pairs", paired, {"source_unit": "subword", "target_unit": "subword", "vocab_size": 2000}),
        ("text", lines, {"unit": "word"}),
        ("text", lines, {"unit": "subword", "vocab_size": 2000}),
    ],
)
def test_a_vocabulary_keeps_one_offs_only_when_asked(task, save, params):
    def tokens(**more):
        data = opened(task, splits(save), **params, **more)
        return [token for tokenizer in data.tokenizers.values() for token in tokenizer.tokens]

    kept = tokens()
    assert leaked(kept) == []
    assert {"yes", "▁yes"} & set(kept)
    assert "Zebulon" in leaked(tokens(min_count=1))


@pytest.mark.filterwarnings("ignore")
def test_subwords_still_spell_a_one_off():
    tokenizer = opened("text", splits(lines), unit="subword", vocab_size=2000).tokenizer
    for text in PRIVATE:
        assert tokenizer.join(tokenizer.decode(tokenizer.encode(tokenizer.split(text)))) == text


def test_examples_of_punctuation_are_not_copies_of_each_other():
    assert one_off_words([[*"(" * depth, *")" * depth, "YES"] for depth in range(1, 9)]) == {}


def test_a_toy_corpus_keeps_its_plain_words_and_single_symbols():
    examples = [["good", "day", "Zebulon", "4821", "\u0251\u0303"], ["bad", "day", "once"]]
    assert set(one_off_words([examples[0]] * 9 + examples)) == {"zebulon", "4821", "bad", "once"}


@pytest.mark.filterwarnings("ignore")
def test_no_file_of_a_tagger_or_its_export_has_a_one_off(monkeypatch):
    monkeypatch.setattr("seqyard.export.edge_cases.lines.WINDOW", 4)  # Checking long lines takes a while.
    overrides = {**TINY, "model.embedding": 8, "board.show": "all"}
    with eagerly():
        run = seqyard.train("tag", data=splits(tagged), run="run", steps=1, overrides=overrides, quiet=True)
    export = run.export("export", format="onnx").path
    assert "yes" in Path("run/tensorboard/summary/source.tsv").read_text().split()
    assert in_files("run") == in_files(export) == []
    assert set(json.loads((export / "fitted.json").read_text())) == {"tags", "scheme", "splitting"}


@pytest.mark.filterwarnings("ignore")
def test_repeated_pairs_are_not_split_into_words_that_would_be_left_out():
    pairs = [(f"ask {number}", f"call {secret} now") for number, secret in enumerate(SECRETS[13:])]
    for split in ("train", "valid"):
        write_pairs(Path(f"{split}.tsv"), pairs * 40)
    target = opened("pairs", ["train.tsv", "valid.tsv"], header=False).tokenizers["target"]
    assert all(target.unknown not in target.encode(target.split(text)) for _, text in pairs)
