"""Trains yoyodyne's attention LSTM on German inflection for as long as Seqyard took, and scores it.

python -m peers.yoyodyne_inflection SECONDS FOLDER
"""

import json
import sys
import tempfile
from pathlib import Path

import lightning
from yoyodyne import data

from peers.yoyodyne_french import answers, attention_lstm

_LONGEST = 48


def main(seconds: int, folder: Path, scratch: str) -> None:
    lightning.seed_everything(0)
    test = folder / "german-uncovered-test"
    module = data.DataModule(
        model_dir=scratch,
        train=str(folder / "german-train-high"),
        val=str(folder / "german-dev"),
        predict=str(test),
        features_col=3,
        features_sep=";",
        batch_size=64,
        max_target_length=_LONGEST,
    )
    model = attention_lstm(module, _LONGEST, features_encoder=True)
    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(max_time={"seconds": seconds}, limit_val_batches=0, **options)
    trainer.fit(model, module)
    model.trainer = trainer
    expected = [line.split("\t")[1] for line in test.read_text("utf-8").splitlines()]
    wrong = sum(a != b for a, b in zip(answers(model, module, 1, ""), expected, strict=True))
    print(
        json.dumps(
            {"peer": "yoyodyne", "steps": trainer.global_step, "sequence_error": wrong / len(expected)}
        )
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        main(int(sys.argv[1]), Path(sys.argv[2]), place)
