"""spaCy's entity recognizer from a blank English pipeline, scored on exact character spans.

    python -m peers.spacy_entities FOLDER

As in Seqyard, a tenth of the training file is held out and chooses the epoch.
"""

import json
import random
import sys
from pathlib import Path

import spacy
from spacy.training import Example

_EPOCHS = 15


def main(folder: Path) -> dict[str, float]:
    spacy.util.fix_random_seed(0)
    nlp = spacy.blank("en")
    nlp.add_pipe("ner")

    def examples(pattern: str) -> list[Example]:
        (path,) = folder.glob(pattern)
        return [
            Example.from_dict(
                nlp.make_doc(row["text"]),
                {"entities": [(span["start"], span["end"], span["label"]) for span in row.get("spans", [])]},
            )
            for row in map(json.loads, path.read_text("utf-8").splitlines())
        ]

    whole = examples("*training.jsonl")
    random.shuffle(whole)
    valid, train = whole[: len(whole) // 10], whole[len(whole) // 10 :]
    optimizer, best = nlp.initialize(lambda: train), (-1.0, b"")
    for _ in range(_EPOCHS):
        random.shuffle(train)
        for batch in spacy.util.minibatch(train, 8):
            nlp.update(batch, sgd=optimizer, drop=0.2)
        best = max(best, (nlp.evaluate(valid)["ents_f"] or 0.0, nlp.to_bytes()))
    return {"span_f1": nlp.from_bytes(best[1]).evaluate(examples("*eval.jsonl"))["ents_f"]}


if __name__ == "__main__":
    print(json.dumps({"peer": "spacy", **main(Path(sys.argv[1]))}))
