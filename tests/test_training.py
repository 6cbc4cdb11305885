"""Training, the run folder, evaluation and TensorBoard, through the Python API."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import seqyard
from seqyard import InputError, Shapes
from seqyard.config.schema import OptimizerSettings
from seqyard.models.answering import greedy_answers
from seqyard.models.building import build_model
from seqyard.plugin.contract import to_batch
from seqyard.runs.settings import resolve_settings
from seqyard.training.optimizers import learning_rate
from support import PARITY, TINY, eagerly, log_softmax, logged, task_data, train_step, train_until, write

SHORT = {"params.max_length": 3, "training.eval_examples": 8}
OFTEN = {
    "training.checkpoint_every": 30,
    "training.log_every": 10,
    "training.eval_examples": 250,
    "optimizer.learning_rate": 0.01,
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Addition, stopped while it still gets some sums wrong."""
    folder = tmp_path_factory.mktemp("run")
    return train_until(
        lambda metrics: metrics["sequence_error"] < 0.8, "addition", run=folder, every=20, overrides=OFTEN
    )


def test_metrics_agree_with_predicting_each_sum(run):
    data = task_data("addition", {"training.eval_examples": 250})
    lines, counts, losses = [], [], []
    for batch in data.evaluation_batches("valid"):
        scored = batch.mask > 0
        logits = run.model(batch.features(), labels=tf.constant(batch.labels))[0]
        losses += list(-np.take_along_axis(log_softmax(logits), batch.labels[..., None], -1)[scored, 0])
        for inputs, count in zip(batch.inputs, batch.seq_length, strict=True):
            numbers = data.task.describe({"inputs": inputs, "seq_length": count}, data.params).split(" + ")
            lines += [" ".join(numbers[: n + 1]) for n in range(count)]
            counts.append(count)
    wrong = [
        answer != str(sum(map(int, line.split())))
        for line, answer in zip(lines, run.predict(lines), strict=True)
    ]
    totals = np.split(wrong, np.cumsum(counts)[:-1])
    missed, counts = np.array([part.any() for part in totals]), np.array(counts)

    metrics = run.metrics
    assert 0.02 < missed.mean() < 0.98
    # A stray digit after the end marker counts as an error but is not written.
    assert metrics["sequence_error"] == pytest.approx(missed.mean(), abs=0.009)
    assert metrics["last_total_error"] == pytest.approx(np.mean([part[-1] for part in totals]), abs=0.009)
    assert metrics["by_difficulty"] == pytest.approx(
        {str(n): missed[counts == n].mean() for n in range(1, 6)}, abs=0.05
    )
    assert metrics["loss"] == pytest.approx(np.mean(losses), rel=1e-4)
    assert (metrics["examples"], metrics["tokens"]) == (250, 6 * counts.sum())


def test_a_moved_run_evaluates_as_it_trained_at_any_batch_size(run):
    loaded = seqyard.load(shutil.copytree(run.path, "moved"))
    wanted = {key: value for key, value in run.metrics.items() if key != "best_step"} | {"step": run.step}
    for overrides in ({}, {"training.batch_size": 7}):
        assert loaded.evaluate(overrides=overrides, interval=False) == wanted
    with eagerly():
        assert loaded.evaluate("test", interval=False)["loss"] != pytest.approx(wanted["loss"], rel=1e-4)
    with pytest.raises(InputError, match="'model' is fixed by the run"):
        loaded.evaluate(overrides={"model.units": 3})
    with pytest.raises(InputError, match="'y' has 10 classes; the model was built for 11"):
        loaded.evaluate(overrides={"params.end_marker": False})


def test_the_run_folder(run):
    manifest = json.loads((run.path / "run.json").read_text())
    assert (manifest["format"], manifest["versions"]["tensorflow"]) == (3, tf.__version__)
    assert seqyard.load(run.path).settings == run.settings
    assert run.settings.params["num_digits"] == 5
    assert run.settings.model["cell"] == "lstm"
    assert [record["step"] for record in logged(run.path, "train")] == list(range(10, run.step + 1, 10))
    assert [record["step"] for record in logged(run.path, "valid")] == list(range(20, run.step + 1, 20))


def test_tensorboard_holds_what_was_logged(run):
    def series(name):
        events = EventAccumulator(str(run.path / "tensorboard" / name)).Reload()
        return {
            tag: {e.step: make_ndarray(e.tensor_proto).tolist() for e in events.Tensors(tag)}
            for tag in events.Tags()["tensors"]
        }

    def column(split, read):
        return pytest.approx({record["step"]: read(record) for record in logged(run.path, split)}, rel=1e-6)

    train, valid = series("train"), series("validation")
    for tag in (
        "loss",
        "learning_rate",
        "gradient_norm",
        "throughput/examples_per_second",
        "throughput/tokens_per_second",
    ):
        assert train[tag] == column("train", lambda record, tag=tag: record[tag.split("/")[-1]])
    for tag in ("loss", "sequence_error", "token_accuracy", "last_total_error"):
        assert valid[tag] == column("valid", lambda record, tag=tag: record[tag])
    assert valid["error_by_difficulty/3"] == column("valid", lambda record: record["by_difficulty"]["3"])
    for line, answer, expected in run.examples:
        assert int(expected) == sum(map(int, line.split(" + ")))
        assert (
            f"{line}\n    answer    {answer}\n    expected  {expected}"
            in valid["examples"][run.step].decode()
        )


def test_an_existing_run_is_refused_and_untouched(run):
    before = {path: path.read_bytes() for path in run.path.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match="already exists"):
        seqyard.train("addition", run=run.path)
    assert {path: path.read_bytes() for path in run.path.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("run.json", '{"format": 99}', "has run format 99, and this Seqyard reads up to format 3"),
        ("run.json", "{", r"run\.json is missing or damaged"),
        ("run.json", '{"format": 2}', r"run\.json is damaged: shapes: Field required"),
        (
            "config.yaml",
            "task: addition\nmodel: {name: columns, column_width: 10}",
            "the settings describe another model",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:__array__ implementation")  # From Keras's own message
def test_a_damaged_run_is_named(run, file, text, message):
    write(Path(shutil.copytree(run.path, "copy"), file), text)
    with pytest.raises(InputError, match=message):
        seqyard.load("copy", checkpoint="latest")


@pytest.mark.eager
def test_a_run_repeats_from_its_config_and_differs_by_seed():
    def weights(**arguments):
        done = seqyard.train(**arguments, quiet=True)
        return done.path, np.concatenate([np.ravel(weight) for weight in done.model.get_weights()])

    path, first = weights(task="parity", steps=2, overrides={**TINY, **SHORT, "model.dropout": 0.3})
    again_path, again = weights(config=path / "config.yaml")
    assert (path, again_path) == (Path("runs/parity"), Path("runs/parity-2"))
    assert (first == again).all()
    assert not np.allclose(first, weights(config=path / "config.yaml", seed=1)[1])


@pytest.mark.eager
def test_the_best_checkpoint_is_kept_when_later_ones_are_worse():
    # Validation wants the opposite of what training teaches.
    write("plugins/p.py", PARITY.replace("bits.cumsum(axis=1) % 2", "bits if training else 1 - bits"))
    every = {"training.eval_every": 2, "training.checkpoint_every": 2, "optimizer.learning_rate": 0.02}
    run = seqyard.train("parity", steps=10, overrides=TINY | every, quiet=True)
    records = logged(run.path, "valid")
    best = min(records, key=lambda record: (record["sequence_error"], record["loss"]))
    assert (run.metrics["step"], run.metrics["best_step"]) == (10, best["step"])
    assert best["loss"] < records[-1]["loss"]
    assert run.evaluate()["loss"] == seqyard.load(run.path).evaluate()["loss"] == best["loss"]
    assert seqyard.load(run.path, checkpoint="latest").evaluate()["loss"] == records[-1]["loss"]
    assert {file.name for file in run.path.glob("checkpoints/*.h5")} == {
        f"step-{n}.weights.h5" for n in (best["step"], 8, 10)
    }

    latest = {"training.keep": "latest", "training.patience": 1}
    run = seqyard.train("parity", steps=10, overrides=TINY | every | latest, quiet=True)
    assert seqyard.load(run.path).evaluate()["loss"] == run.metrics["loss"] == records[-1]["loss"]


@pytest.mark.eager
def test_one_sgd_step_is_the_clipped_gradient_with_decay_on_all_but_biases():
    batch = to_batch(({"inputs": [[1, 1, 1, 0]], "target_mask": [[1, 2, 0, 1]]}, [[0, 1, 0, 1]]))
    model = build_model({"name": "rnn", "units": 3, "embedding": 2}, Shapes(None, 2, 1, 2))
    model.head.bias.assign([0.5, -0.5])
    with tf.GradientTape() as tape:
        logs = tf.nn.log_softmax(model(batch.features())[0][0, :, 0])
        loss = -(logs[0, 0] + 2 * logs[1, 1] + logs[3, 1]) / 4
    gradients = [np.array(tf.convert_to_tensor(g)) for g in tape.gradient(loss, model.trainable_variables)]
    norm, before = np.sqrt(sum((g**2).sum() for g in gradients)), model.get_weights()

    optimizer = {"name": "sgd", "clip_norm": 0.01, "weight_decay": 0.2}
    result = train_step(model, optimizer=optimizer)(batch, 0.5)
    assert result.gradient_norm == pytest.approx(norm, rel=1e-5)
    for old, gradient, new in zip(before, gradients, model.get_weights(), strict=True):
        np.testing.assert_allclose(
            new, old * (0.9 if old.ndim > 1 else 1) - 0.5 * gradient * 0.01 / norm, atol=1e-6
        )


@pytest.mark.eager
def test_label_smoothing_and_weight_averaging_in_a_step():
    batch = to_batch(({"inputs": [[1, 0]]}, [[0, 1]]))
    model = build_model({"name": "rnn", "units": 3, "embedding": 2}, Shapes(None, 2, 1, 2))
    step = train_step(model, optimizer={"average_decay": 0.2}, training={"label_smoothing": 0.4})
    mean = model.head.kernel.numpy()
    for decay in (1 / 10, 2 / 11, 0.2, 0.2):
        logs = log_softmax(model(batch.features())[0])[0, :, 0]
        assert step(batch, 0.1).losses.ravel() == pytest.approx(
            -(logs * [[0.8, 0.2], [0.2, 0.8]]).sum(1), rel=1e-5
        )
        mean = decay * mean + (1 - decay) * model.head.kernel.numpy()
    trained = model.head.kernel.numpy()
    with step.average.in_place():
        np.testing.assert_allclose(model.head.kernel.numpy(), mean, atol=1e-6)
    assert (model.head.kernel.numpy() == trained).all()


def test_the_wrong_examples_of_a_generated_task(run):
    metrics = run.evaluate(errors="wrong.jsonl")
    records = [json.loads(line) for line in seqyard.read_lines("wrong.jsonl")]
    assert len(records) == round(250 * metrics["sequence_error"])
    assert [r["expected"] for r in records] == [str(sum(map(int, r["input"].split(" + ")))) for r in records]
    assert [r["answer"] for r in records] == run.predict([r["input"] for r in records])
    data = task_data("addition", {"training.eval_examples": 250})
    rows = [batch.row(at) for batch in data.evaluation_batches("valid") for at in range(len(batch))]
    for record in records[:3]:
        row = rows[record["line"] - 1]
        ids = greedy_answers(run.model, row.features())
        logs = log_softmax(run.model(row.features(), labels=ids)[0]).max(axis=-1)[row.mask > 0]
        assert (data.preprocessor.describe(row)[0], record["score"]) == (
            record["input"],
            pytest.approx(logs.mean(), rel=1e-3),
        )
        assert 0 < record["edit_distance"] <= (np.array(ids) != row.labels).sum()


@pytest.mark.parametrize(
    ("schedule", "tail"),
    [("constant", [1, 1, 1, 1]), ("linear", [1, 0.75, 0.5, 0.25]), ("cosine", [1, 0.85355, 0.5, 0.14645])],
)
def test_learning_rates(schedule, tail):
    settings = OptimizerSettings(learning_rate=2, schedule=schedule, warmup_fraction=0.25, decay_fraction=0.5)
    assert [learning_rate(settings, step, 8) / 2 for step in range(1, 9)] == pytest.approx(
        [0.5, 1, 1, 1, *tail], abs=1e-5
    )


def test_zarembas_schedule_halves_the_rate_after_four_epochs():
    settings = resolve_settings("ptb-small", (), {})[1].optimizer
    assert [learning_rate(settings, step, 130, 10) for step in (1, 40, 41, 50, 51, 130)] == [
        1,
        1,
        0.5,
        0.5,
        0.25,
        2**-9,
    ]
    with pytest.raises(InputError, match="the task 'sort' has no epochs"):
        seqyard.train("sort", overrides={"optimizer.schedule": "by_epoch"})
    with pytest.raises(InputError, match="epoch_decay has no effect on the linear schedule"):
        seqyard.train("sort", overrides={"optimizer.epoch_decay": 0.9})


@pytest.mark.slow
def test_sort_learns_and_runs_past_its_trained_length():
    run = train_until(
        lambda metrics: metrics["loss"] < 0.2, "sort", overrides={"training.eval_examples": 100}
    )
    assert run.evaluate(overrides=["params.min_length=40", "params.max_length=40"])["by_difficulty"] == {
        "80": 0
    }
    assert run.predict(["0.3 -1.2 7", " ", "5", "1e1 +2 2.5"]) == ["-1.2 0.3 7", "", "5", "+2 2.5 1e1"]
    for line, cause in (
        ("1 x", "'x'"),
        ("1 nan", "finite"),
        ("1 " * 2001, "limit is 2000"),
        ("1" * 10**6, "limit is 100,000"),
    ):
        with pytest.raises(InputError, match=f"^line 2: .*{cause}"):
            run.predict(["1 2", line])


@pytest.mark.eager
def test_answers_come_from_the_network_alone(run):
    loaded = seqyard.load(run.path)
    loaded.model.head.kernel.assign(np.zeros(loaded.model.head.kernel.shape))
    loaded.model.head.bias.assign(np.eye(11)[7])
    assert loaded.predict(["1 + 1"]) == ["777777"]


@pytest.mark.eager
def test_the_papers_layout_trains_with_the_plain_rnn():
    overrides = {**TINY, "model.name": "rnn", "params": {"digit_order": "msb", "end_marker": False}}
    run = seqyard.train("addition", steps=1, overrides=overrides | {"training.eval_examples": 20}, quiet=True)
    assert run.metrics["loss"] == pytest.approx(np.log(10), abs=0.1)
    with pytest.warns(UserWarning, match="cannot say where a total ends"):
        assert len(run.predict(["1 + 2"])[0]) == 6
    with (
        pytest.raises(InputError, match=r"line 1: 'inputs' has the shape \[1, 1, 70\]"),
        pytest.warns(UserWarning),
    ):
        run.predict(["1234567"])
