"""Every built-in model trains as it did when it was released, step for step.

`loss_curves.json` has each model's curve from the release that added it, and is not to be regenerated: a
curve that moves means that a change has altered the initial weights, the batches, the loss or the update.
For a new model, add a case with the values that the failure shows.
"""

import json
from pathlib import Path

import pytest

import seqyard
from seqyard.models.building import models
from support import CHECKPOINTS, EXAMPLE_DATA, ROOT, logged, reversals, write_corpus, write_pairs

CURVES = json.loads(Path(__file__).with_name("loss_curves.json").read_text())
OPTIMISED_GRAPHS = True
STEPS = 12
# Other instruction sets move these values by under 1e-5. A rate that is 5% off moves them by over 1e-3.
TOLERANCE = 3e-4

BLOCK = {"heads": 2, "feed_forward": 16}
CASES = {
    "act": ("parity", {"max_updates": 3, "embedding": 4}),
    "attention": ("pairs", {"embedding": 8, "encoder_layers": 1, "decoder_layers": 1, "copying": True}),
    "bert": ("tag", {}),
    "classifier": ("classify", {"embedding": 8}),
    "column_transformer": ("addition", {**BLOCK, "layers": 1, "column_width": 10}),
    "columns": ("addition", {"column_width": 10, "weight_dropout": 0}),
    "forecaster": ("forecast", {}),
    "gpt2": ("ptb", {}),
    "hybrid": ("forecast", {}),
    "llama": ("ptb", {}),
    "lstm_lm": ("ptb", {"embedding": 8, "softmax_samples": 2, "weight_dropout": 0.1}),
    "pointer": ("sort", {}),
    "rnn": ("reverse", {"cell": "gru", "dropout": 0.1}),
    "rocket": ("classify", {"dilations": 2, "kernels": 8}),
    "stack": ("ptb", {"mixer": ["lstm", "attention"], "attention": {"context": 4}}),
    "t5": ("pairs", {}),
    "tagger": ("tag", {"embedding": 8}),
    "transformer": ("pairs", {**BLOCK, "encoder_layers": 1, "decoder_layers": 1}),
    "transformer_lm": ("ptb", {**BLOCK, "layers": 1, "context": 4}),
}


def curve(name):
    """The loss of each step, and then the validation loss."""
    task, options = CASES[name]
    data = {"ptb": write_corpus("corpus"), "pairs": write_pairs("words.tsv", reversals(60))}.get(
        task, EXAMPLE_DATA.get(task, ())
    )
    overrides = {
        "model": {"name": name, "units": 8, **options},
        "params": {"ptb": {"num_steps": 3}, "addition": {"carry_share": 0}}.get(task, {}),
        "optimizer.learning_rate": 0.02,
        "training": {"batch_size": 4, "log_every": 1, "eval_examples": 20, "refit": False},
        "decoding.beam": 1,
        "board.show": "nothing",
    }
    if task == "forecast":
        overrides["params"] = {"version": 1 if name == "forecaster" else 2}
    if name == "rocket":
        data, overrides["model"] = ROOT / "docs/examples/motions.csv", {"name": name, **options}
    if task == "addition":
        overrides["optimizer.weight_decay"] = 0.2
    if (CHECKPOINTS / name).exists():
        overrides |= {"model": {}, "pretrained": str(CHECKPOINTS / name), "optimizer.learning_rate": 0.002}
    run = seqyard.train(task, data=data, steps=STEPS, overrides=overrides, quiet=True)
    return [*(record["loss"] for record in logged(run.path, "train")), run.metrics["loss"]]


def test_every_model_has_a_curve():
    assert set(CASES) == set(CURVES) == set(models().names()) - {"ensemble"}


@pytest.mark.filterwarnings("ignore:.* the pretrained model cannot write")
@pytest.mark.parametrize("name", CASES)
def test_training_follows_the_stored_curve(name):
    assert curve(name) == pytest.approx(CURVES[name], rel=TOLERANCE)
