"""What a run writes for TensorBoard, read back with TensorBoard's own readers."""

import html
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from matplotlib import font_manager
from PIL import Image
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugin_util import markdown_to_safe_html
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data
from tensorboard.plugins.projector.projector_plugin import _read_tensor_tsv_file
from tensorboard.util.tensor_util import make_ndarray

import seqyard
from seqyard.kinds.classify.charts import confusion_charts
from seqyard.kinds.metrics import MetricSet
from seqyard.kinds.protocols import ByDifficulty, HeatMap
from seqyard.reporting import pictures
from seqyard.reporting.board import Board
from seqyard.reporting.overview import hyperparameters
from seqyard.reporting.text import marked
from support import (
    PARITY,
    TINY,
    TINY_LM,
    TINY_PAIRS,
    outcome,
    reversals,
    slow,
    task_data,
    write,
    write_corpus,
    write_pairs,
)

ALL = {"board.show": "all"}


def events(run, series):
    return EventAccumulator(str(Path(run, "tensorboard", series))).Reload()


def last(found, tag):
    return make_ndarray(found.Tensors(tag)[-1].tensor_proto)


@pytest.fixture
def inspection(monkeypatch):
    """What the board is given at each evaluation."""
    seen, inspected = [], Board.inspected
    monkeypatch.setattr(Board, "inspected", lambda *given: seen.append(given[2]) or inspected(*given))
    return seen


def test_sort_has_its_pointer_and_its_error_past_the_trained_range(inspection):
    overrides = {**TINY, **ALL, "params.max_length": 5, "training.eval_every": 2, "board.pictures_every": 3}
    run = seqyard.train(
        "sort",
        steps=9,
        overrides={**overrides, "model.keys": "context", "optimizer.learning_rate": 1e-6},
        quiet=True,
    )
    valid = events(run.path, "validation")
    assert [event.step for event in valid.Tensors("pointer/1")] == [4, 6, 9]
    width, height, png = last(valid, "difficulty/error")
    assert Image.open(io.BytesIO(png)).size == (int(width), int(height))

    latest = seqyard.load(run.path, checkpoint="latest")
    weights, outputs, inputs, *_ = inspection[-1].heat_maps["pointer/1"]
    assert [inputs[place] for place in weights.argmax(axis=1)] == outputs
    assert latest.predict([" ".join(inputs)]) == [" ".join(outputs)]
    assert weights.sum(axis=1) == pytest.approx(1)

    values, trained = inspection[-1].by_difficulty["error"]
    longer = {"params.min_length": 6, "params.max_length": 10, "training.eval_examples": 200}
    wanted = latest.evaluate()["by_difficulty"] | latest.evaluate(overrides=longer)["by_difficulty"]
    assert (values, trained) == (pytest.approx({float(k): v for k, v in wanted.items()}), (4, 10))
    assert len(set(values.values())) > 1


@pytest.mark.slow
def test_ponder_is_drawn_too_and_a_model_of_fixed_size_stays_within_its_range(inspection):
    small = {"name": "act", "units": 4, "max_updates": 2}
    for task, highest in (("parity", 16), ("sort", 8)):  # Four times 4 bits, and the two halves of 4 values
        seqyard.train(
            task, steps=1, overrides={**TINY, **ALL, "model": small, "params.max_length": 4}, quiet=True
        )
        assert {name: max(found.values) for name, found in inspection[-1].by_difficulty.items()} == {
            "error": highest,
            "token_accuracy": highest,
            "ponder": highest,
        }


@pytest.mark.parametrize(
    "model",
    [{}, slow({"name": "transformer", "units": 8, "encoder_layers": 1, "decoder_layers": 1})],
    ids=str,
)
@pytest.mark.eager
def test_attention_is_drawn_for_the_models_own_answer(model, inspection):
    overrides = {**({"model": model} if model else TINY_PAIRS), **ALL, "decoding.beam": 1}
    run = seqyard.train(
        "pairs", data=write_pairs("p.tsv", reversals(60)), steps=2, overrides=overrides, quiet=True
    )
    weights, outputs, inputs, *_ = inspection[-1].heat_maps["attention/1"]
    line, answer, _ = run.examples[1]
    assert (inputs, outputs) == ([*line, "<eos>"], [*answer.split(), "<eos>"])
    assert weights.shape == (len(outputs), len(inputs))
    assert weights.sum(axis=1) == pytest.approx(1, abs=1e-5)


@pytest.mark.eager
def test_histograms_hold_the_weights_and_the_steps_gradient():
    write("plugins/parity.py", PARITY)
    optimizer = {
        "name": "sgd",
        "clip_norm": None,
        "schedule": "constant",
        "warmup_fraction": 0,
        "learning_rate": 1,
    }
    overrides = {**TINY, **ALL, "optimizer": optimizer, "model.embedding": 4}
    before = seqyard.train(
        "parity", steps=1, run="run", overrides=overrides, quiet=True
    ).model.head.kernel.numpy()
    seqyard.train(run="run", resume=True, steps=2, quiet=True)
    after = seqyard.load("run", checkpoint="latest").model.head.kernel.numpy()
    found = events("run", "train")
    for group, values in (("weights", after), ("gradients", before - after)):
        buckets = last(found, f"{group}/head/kernel")
        assert buckets[:, 2].sum() == values.size
        assert [buckets[0, 0], buckets[-1, 1]] == pytest.approx([values.min(), values.max()], abs=1e-6)
    assert "gradients/stack/recurrent/0/cell/recurrent_kernel" in found.Tags()["tensors"]

    summary = events("run", "summary")  # Written anew for the longer run
    (content,) = summary.PluginTagToContent("hparams").values()
    assert parse_session_start_info_plugin_data(content).hparams["training.steps"].number_value == 2
    assert b"steps: 2\n" in last(summary, "config").item()


def test_a_language_model_has_samples_embeddings_and_final_metrics():
    run = seqyard.train("ptb", data=write_corpus("corpus"), steps=3, overrides={**TINY_LM, **ALL}, quiet=True)
    shown = html.unescape(markdown_to_safe_html(last(events(run.path, "validation"), "samples").item()))
    assert run.generate(tokens=80, top_p=0.95, seed=1).strip() in shown
    summary = run.path / "tensorboard/summary"
    shown_vectors = _read_tensor_tsv_file(str(summary / "text.vectors.tsv"))  # TensorBoard's own reader
    np.testing.assert_allclose(shown_vectors, run.model.table.numpy(), 1e-4)
    data = task_data("ptb", TINY_LM, ["corpus"])
    data.prepare()
    assert (summary / "text.tsv").read_text("utf-8").splitlines() == list(data.tokenizer.tokens)
    assert last(events(run.path, "summary"), "final/perplexity") == pytest.approx(run.metrics["perplexity"])


NEEDS_LENGTHS = """
    from seqyard import register_model
    from seqyard.models.rnn import Rnn

    @register_model("needy")
    class Needy(Rnn):
        def call(self, features, labels=None, state=(), training=False):
            features["seq_length"]  # Which generating does not give
            return super().call(features, labels, state, training)
"""


@pytest.mark.eager
def test_what_cannot_be_shown_does_not_stop_training():
    write("plugins/needy.py", NEEDS_LENGTHS)
    overrides = {"model": {"name": "needy", "units": 4}, "training.eval_every": 1, "training.batch_size": 4}
    with pytest.warns(UserWarning, match="TensorBoard will show no samples") as warned:
        run = seqyard.train("ptb", data=write_corpus("corpus"), steps=3, overrides=overrides, quiet=True)
    assert (run.metrics["step"], sum("TensorBoard" in str(one.message) for one in warned)) == (3, 1)


@pytest.mark.slow
def test_what_is_shown_changes_no_result():
    results = []
    for show, profile in (("all", 2), ("curves", 0), ("nothing", 0)):
        overrides = {
            **TINY,
            "board": {"show": show, "profile": profile, "pictures_every": 1},
            "training.eval_every": 2,
        }
        seqyard.train("parity", steps=5, run=show, overrides=overrides, quiet=True)
        results.append({key: value for key, value in outcome(show).items() if key != "curves"})
    assert results[0] == results[1] == results[2]
    assert not Path("nothing/tensorboard").exists()
    assert set(events("curves", "train").ActivePlugins()) == {"scalars"}
    assert tf.io.gfile.glob("all/tensorboard/train/plugins/profile/*/*.xplane.pb")


@pytest.mark.parametrize(
    "text",
    [
        "a <unk> _b_ `c` <b>",
        "x | y\n--- | ---",
        "```",
        "<script>alert(1)</script>",
        "<!-- a",
        "&amp; $x$ [a](b) \\*",
    ],
)
def test_text_shows_as_typed(text):
    with Board(Path("tensorboard"), MetricSet([])) as board:
        board.validated(1, {}, [(text, text, text)])
    rendered = markdown_to_safe_html(last(events(".", "validation"), "examples").item())
    inner = rendered.removeprefix("<pre><code>").removesuffix("</code></pre>")
    assert "<" not in inner
    assert html.unescape(inner) == f"input     {text}\nanswer    {text}\nexpected  {text}\nmistakes  none\n"


@pytest.mark.parametrize(
    ("answer", "expected", "shown"),
    [
        ("1245", "1235", "12⟦4→3⟧5"),
        ("a big cat", "a cat", "a ⟦big→⟧ cat"),
        ("ʃ a", "ʃ j a", "ʃ ⟦→j⟧ a"),
        ("", "a b", "⟦→a b⟧"),
    ],
)
def test_mistakes_are_marked(answer, expected, shown):
    assert marked(answer, expected) == shown


@pytest.mark.filterwarnings("error")
def test_a_label_is_no_formula_and_needs_no_glyph():
    def drawn(*labels):
        return pictures.heat_map(HeatMap(np.eye(1, len(labels)), ["y"], list(labels)))

    assert drawn(r"$\nonsense{$", "猫", "\n", "x" * 500).shape[0] < 900
    # As formulas these two would look alike.
    assert (drawn("$a b$", "wide label") != drawn("$ab$", "wide label")).any()


def test_the_confusion_matrix_has_its_counts(monkeypatch):
    monkeypatch.setattr(pictures, "_pixels", lambda axes: axes)
    (chart,) = confusion_charts({"confusion": {"a": {"a": 1200, "b": 3}, "b": {"b": 7}}}).values()
    written = {text.get_position(): text.get_text() for text in pictures.heat_map(chart).texts}
    assert written == {(0, 0): "1200", (1, 0): "3", (1, 1): "7"}


def test_a_chart_marks_the_trained_range():
    pixels = pictures.difficulty_chart(
        "error", ByDifficulty(dict.fromkeys(range(1, 11), 0.0), (1, 5))
    ).astype(int)
    row = pixels[len(pixels) // 2, 115:560]  # Across the axes
    green = row[:, 1] - row[:, 0] > 10
    assert green.mean() == pytest.approx(0.5, abs=0.05)
    assert not green[250:].any()


def test_hyperparameters_have_one_type_each():
    settings = {
        "data": ["a"],
        "params": {"source": 1, "target": "de"},
        "optimizer": {"clip_norm": None, "beta": 0},
    }
    wanted = {"data": '["a"]', "params.source": "1", "params.target": "de", "optimizer.beta": 0}
    assert hyperparameters(settings) == wanted


def test_looking_for_a_font_logs_nothing(caplog, monkeypatch):
    """The one font that has the letter lacks a normal weight, as some CJK fonts do."""
    manager = font_manager.fontManager
    bold = replace(
        next(font for font in manager.ttflist if font.name == "STIXGeneral"), name="Bold only", weight=700
    )
    monkeypatch.setattr(
        manager, "ttflist", [*(font for font in manager.ttflist if font.name == "DejaVu Sans"), bold]
    )
    letter = min(
        set(font_manager.get_font(bold.fname).get_charmap())
        - pictures._letters_of("DejaVu Sans")
        - set(range(0x2900))
    )
    caplog.clear()
    pictures._font_with.cache_clear()
    pictures.heat_map(HeatMap(np.eye(1), ["猫"], [chr(letter)]))
    assert (pictures._font_with(chr(letter)), caplog.messages) == ("Bold only", [])
    pictures._font_with.cache_clear()
