"""A resumed run is the run that was never stopped, or it is refused."""

import shutil
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import seqyard
from seqyard import InputError
from support import (
    CURVES,
    PARITY,
    ROOT,
    TINY,
    TINY_LM,
    TINY_PAIRS,
    files_in,
    killed_at,
    logged,
    outcome,
    reversals,
    slow,
    write,
    write_corpus,
    write_pairs,
)

EVERY = {"training.checkpoint_every": 7, "training.eval_every": 4, "training.log_every": 3}
SHAPES = """
    import numpy as np
    from seqyard import register

    @register("shapes")
    def input_fn(data_sources, params, training):
        for steps in (3, 5, 3, 2, 4):  # It ends, and is opened again.
            bits = np.random.randint(0, 2, (6, steps))
            yield {"inputs": bits, "seq_length": np.random.randint(1, steps + 1, 6)}, bits.cumsum(axis=1) % 2
"""
CASES = {
    "dropout and averaging": (
        "addition",
        {**TINY, "model.layers": 2, "model.dropout": 0.3, "optimizer.average_decay": 0.9},
    ),
    "carried state and sampling": (
        "ptb",
        {**TINY_LM, "model.weight_dropout": 0.2, "model.word_dropout": 0.1},
    ),
    "a nested carried state": (
        "ptb",
        {
            "model": {"name": "transformer_lm", "units": 8, "heads": 1, "layers": 1, "context": 4},
            **CURVES,
            "training.batch_size": 4,
            "optimizer": {"name": "rmsprop", "momentum": 0.5},
        },
    ),
    "shuffled pairs": (
        "pairs",
        {
            **TINY_PAIRS,
            "model.dropout": 0.2,
            "training": {"batch_size": 16, "patience": 0},
        },
    ),
    "shapes that vary": ("shapes", {**CURVES, "model.units": 192, "model.embedding": 4}),
    "early stopping": ("contrary", {**TINY, "training.patience": 3}),
}
LONGEST = ("a nested carried state", "shuffled pairs", "shapes that vary", "dropout and averaging")


def train(task=None, overrides=(), **options):
    data = {"ptb": "text", "pairs": "words.tsv"}.get(task, ())
    return seqyard.train(task, **{"data": data, "run": "run", "quiet": True, **options}, overrides=overrides)


@pytest.fixture(autouse=True)
def inputs(isolated):
    write_corpus("text")
    write_pairs("words.tsv", reversals(80))
    write("plugins/shapes.py", SHAPES)
    write("plugins/parity.py", PARITY)
    # Validation wants the opposite of what training teaches.
    contrary = PARITY.replace("parity", "contrary").replace(
        "bits.cumsum(axis=1) % 2", "bits ^ (not training)"
    )
    write("plugins/contrary.py", contrary)


@pytest.mark.parametrize("case", [slow(case) if case in LONGEST else case for case in CASES])
def test_a_killed_run_ends_bit_for_bit_as_a_whole_one(case):
    task, overrides = CASES[case]
    whole = train(task, overrides | EVERY, steps=24, run="whole")
    with killed_at(13 if task != "contrary" else whole.metrics["step"] - 1):
        train(task, overrides | EVERY, steps=24, resume=True)
    assert 0 < seqyard.load("run", checkpoint="latest").step < whole.metrics["step"]
    resumed = train(task, overrides | EVERY, steps=24, resume=True)
    assert outcome("run") == outcome("whole")
    assert (resumed.metrics, resumed.examples) == (whole.metrics, whole.examples)
    assert (whole.metrics["step"] < 24) == (task == "contrary")


@pytest.mark.slow
@pytest.mark.eager
def test_a_run_killed_before_its_first_checkpoint_starts_again():
    overrides = {**TINY, "training.log_every": 1}
    train("parity", overrides, steps=6, run="whole")
    write("run/run.lock", "")
    write("run/partial-config.yaml", "task: pa")
    with killed_at(4):
        train("parity", overrides, steps=6, resume=True)
    with pytest.raises(InputError, match="has no checkpoint yet"):
        seqyard.load("run")
    train(resume=True)
    assert outcome("run") == outcome("whole")


@pytest.mark.slow
@pytest.mark.eager
def test_more_steps_extend_a_run_and_a_finished_one_only_reports():
    overrides = {**TINY, **EVERY, "optimizer.schedule": "constant", "optimizer.warmup_fraction": 0}
    train("parity", overrides, steps=24, run="whole")
    train("parity", overrides, steps=24, run=None)
    first = train("parity", overrides, steps=12, run=None)
    again = train("parity", run=None, resume=True)
    assert (again.path, again.metrics, again.examples) == (
        Path("runs/parity-2"),
        first.metrics,
        first.examples,
    )
    assert train(run=first.path, steps=24, resume=True).settings == seqyard.load("whole").settings
    assert outcome(first.path) == outcome("whole")


@pytest.mark.eager
def test_an_open_tensorboard_drops_the_steps_that_are_taken_again():
    with killed_at(10):
        train("parity", {**TINY, "training.checkpoint_every": 5, "training.log_every": 1}, steps=12)
    board = EventAccumulator("run/tensorboard/train").Reload()
    assert len(board.Tensors("loss")) == 9
    (events,) = Path("run/tensorboard/train").iterdir()
    for file in (events, Path("run/metrics.jsonl")):
        file.write_bytes(file.read_bytes()[:-9])
    train(resume=True)
    for reader in (board, EventAccumulator("run/tensorboard/train")):
        assert [event.step for event in reader.Reload().Tensors("loss")] == list(range(1, 13))
    assert [record["step"] for record in logged("run", "train")] == list(range(1, 13))


@pytest.mark.eager
def test_other_settings_or_data_are_refused_with_the_difference():
    train("ptb", TINY_LM, steps=4)
    before = files_in("run")
    for options, message in (
        (
            {"overrides": {"model.units": 9}, "seed": 3},
            "model.units: 16 in the run, 9 now\n  training.seed: 0 in",
        ),
        ({"overrides": {"optimizer.clip_norm": None}}, "optimizer.clip_norm: 1.0 in the run, null now"),
        ({"overrides": {"params.num_steps": 5}}, "params.num_steps: 8 in the run, 5 now"),
        ({"steps": 3}, "training.steps: 4 in the run, 3 now"),
        ({"task": "sort"}, 'task: "ptb" in the run, "sort" now'),
    ):
        with pytest.raises(InputError, match=message):
            train(resume=True, **options)
    text = Path("text/train.txt").read_text("utf-8")
    for changed, now in (
        (text + "the cat\n", "1,203 tokens"),
        (text.replace("cat", "dog", 1), "as many but with other"),
    ):
        write("text/train.txt", changed)
        with pytest.raises(
            InputError, match=rf"the train split \(.*train.txt\): 1,200 tokens in the run, {now}"
        ):
            train(resume=True, steps=9)
    assert files_in("run") == before

    Path("text/train.txt").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert train(data=shutil.move("text", "moved"), steps=5, resume=True).metrics["step"] == 5
    assert seqyard.load("run").evaluate("test")["tokens"] == 17 * 6 - 1


def test_a_run_from_before_extra_carries_is_not_resumed_with_them():
    shutil.copytree(ROOT / "tests/runs/format-1/columns", "run")
    before = files_in("run")
    with pytest.raises(InputError, match=r"params.carry_share: 0.0 in the run, 0.25 now"):
        train(resume=True, overrides={"params.carry_share": 0.25})
    assert files_in("run") == before


@pytest.mark.slow
@pytest.mark.eager
def test_changed_pairs_and_a_changed_generator_are_refused():
    train("pairs", TINY_PAIRS, steps=1)
    write_pairs("words.tsv", reversals(81))
    with pytest.raises(InputError, match=r"words.tsv\): \d+ pairs in the run"):
        train(resume=True)
    train("parity", TINY, steps=1, run="bits")
    write("plugins/parity.py", PARITY.replace("% 2", "% 2 * bits"))
    with pytest.raises(InputError, match=r"the train split \(made by .*parity.py"):
        train(run="bits", resume=True)


@pytest.mark.filterwarnings("ignore:the valid split has not ended")
@pytest.mark.eager
def test_a_task_that_cannot_repeat_itself_resumes_with_a_warning(monkeypatch):
    monkeypatch.setattr("seqyard.kinds.examples.dataset._MOST_READ", 300)
    write("plugins/parity.py", PARITY.replace("rng.integers", "np.random.default_rng().integers"))
    train("parity", TINY, steps=1, data="text")
    with pytest.warns(UserWarning, match="will not continue exactly"):
        assert train(steps=2, resume=True).metrics["step"] == 2
    write("text/train.txt", "new")
    with pytest.raises(InputError, match=r"the train files \(.*\): [\d,]+ bytes in the run, 3 bytes now"):
        train(steps=3, resume=True)


@pytest.mark.eager
def test_a_run_of_format_1_is_resumed_into_the_present_format():
    shutil.copytree(ROOT / "tests/runs/format-1/columns", "run")
    old, before = seqyard.load("run"), logged("run", "valid")
    with pytest.warns(UserWarning, match="run format 1"):
        same = train(resume=True)
    assert (same.metrics["loss"], same.metrics["best_step"]) == (before[-1]["loss"], old.step)
    assert train(steps=old.step + 1, resume=True).metrics["step"] == old.step + 1
    assert logged("run", "valid")[:-1] == before
    assert logged("run", "valid")[-1]["loss"] == pytest.approx(before[-1]["loss"], rel=0.05)
    assert '"format": 3' in Path("run/run.json").read_text()
