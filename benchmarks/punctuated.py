"""Turning a CoNLL data set of bare words into text as people write it, with its spans by character offset."""

import json
import random
import shutil
from pathlib import Path


def as_text(whole: Path, part: Path) -> None:
    for split in ("train", "dev", "test"):
        _write(whole / f"{split}.conll", part / f"{split}.jsonl")


def tested_on_text(whole: Path, part: Path) -> None:
    for split in ("train", "dev"):
        shutil.copy(whole / f"{split}.conll", part)
    _write(whole / "test.conll", part / "test.jsonl")


def _write(conll: Path, jsonl: Path) -> None:
    rng, sentences = random.Random(0), conll.read_text("utf-8").strip().split("\n\n")
    rows = (_row([line.split("\t") for line in one.split("\n")], rng) for one in sentences)
    jsonl.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")


def _row(tagged: list[list[str]], rng: random.Random) -> dict[str, object]:
    """Commas fall after other words as often as after spans, so that they give no span away."""
    phrases: list[tuple[list[str], str]] = []
    for word, tag in tagged:
        if tag.startswith("I-") and phrases and phrases[-1][1] == tag[2:]:
            phrases[-1][0].append(word)
        else:
            phrases.append(([word], tag[2:]))
    text, spans = "", []
    for at, (words, label) in enumerate(phrases):
        capitals = at == 0 or rng.random() < (0.5 if label else 0.1)
        phrase = " ".join(word[0].upper() + word[1:] if capitals else word for word in words)
        opening, closing = rng.choice([('"', '"'), ("(", ")")]) if rng.random() < 0.03 else ("", "")
        text += opening
        if label:
            spans.append([len(text), len(text) + len(phrase), label])
        after = rng.choice(".?!") if at == len(phrases) - 1 else ", " if rng.random() < 0.1 else " "
        text += phrase + closing + after
    return {"text": text, "label": spans}
