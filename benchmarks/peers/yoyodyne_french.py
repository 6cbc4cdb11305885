"""Trains yoyodyne's attention LSTM on French, and times its decoding.

    python -m peers.yoyodyne_french FOLDER MOST_EPOCHS

It stops at the first epoch whose test error is low enough. The time spent finding that out is not counted,
and neither is start-up.
"""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import lightning
import torch
from yoyodyne import data, models, special

from workloads import BEAMS, DECODING_BATCH, FRENCH_ERROR, french, words_a_second


def answers(model: Any, module: Any, beam: int, joiner: str = " ") -> list[str]:
    model.beam_width, found = beam, []
    model.eval()
    with torch.inference_mode():
        loader = module.predict_dataloader()
        for batch in torch.utils.data.DataLoader(
            loader.dataset, DECODING_BATCH, collate_fn=loader.collate_fn
        ):
            result = model.predict_step(batch, 0)
            for row in (result if beam == 1 else result[0][:, 0]).tolist():
                ids = row[: row.index(special.END_IDX)] if special.END_IDX in row else row
                found.append(joiner.join(module.index.get_symbol(i) for i in ids if i != special.START_IDX))
    model.beam_width = 1
    model.train()
    return found


def attention_lstm(module: Any, longest: int, **more: Any) -> Any:
    return models.SoftAttentionLSTMModel(
        source_encoder=models.modules.LSTMEncoder(embedding_size=128, hidden_size=256, dropout=0.3),
        embedding_size=128,
        decoder_hidden_size=256,
        decoder_dropout=0.3,
        label_smoothing=0.1,
        max_target_length=longest,
        optimizer=partial(torch.optim.Adam, lr=0.002),
        vocab_size=module.vocab_size,
        target_vocab_size=module.target_vocab_size,
        **more,
    )


def main(folder: Path, most_epochs: int, scratch: str) -> None:
    lightning.seed_everything(0)
    module = data.DataModule(
        model_dir=scratch,
        train=str(folder / "fre_train.tsv"),
        val=str(folder / "fre_dev.tsv"),
        predict=str(folder / "fre_test.tsv"),
        target_sep=" ",
        batch_size=64,
        max_target_length=32,
    )
    model = attention_lstm(module, 32)
    expected = [phonemes for _, phonemes in french(folder, "test")]
    errors: list[float] = []
    seconds: list[float] = []

    class Stopwatch(lightning.Callback):
        def on_train_epoch_start(self, *_: Any) -> None:
            self.started = time.perf_counter()

        def on_train_epoch_end(self, trainer: Any, *_: Any) -> None:
            seconds.append(time.perf_counter() - self.started)
            wrong = sum(a != b for a, b in zip(answers(model, module, 1), expected, strict=True))
            errors.append(wrong / len(expected))
            trainer.should_stop = errors[-1] <= FRENCH_ERROR

    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(
        max_epochs=most_epochs, num_sanity_val_steps=0, callbacks=[Stopwatch()], **options
    )
    trainer.fit(model, module)
    model.trainer = trainer
    rates = {
        f"words_a_second_beam_{beam}": words_a_second(partial(answers, model, module, beam)) for beam in BEAMS
    }
    weights = sum(weight.numel() for weight in model.parameters())
    print(
        json.dumps(
            {"seconds": round(sum(seconds)), "word_error_by_epoch": errors, "weights": weights, **rates}
        )
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        main(Path(sys.argv[1]), int(sys.argv[2]), place)
