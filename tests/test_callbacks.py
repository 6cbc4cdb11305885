"""Keras callbacks in Seqyard's loop."""

import csv
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import callbacks as stock

import seqyard
from seqyard import InputError
from seqyard.experiments.listing import list_runs
from support import EXAMPLE_DATA, ROOT, killed_at, logged, outcome, slow, write

pytestmark = pytest.mark.eager

PLUGIN = """
    import keras
    from seqyard import register, register_callback, register_model

    @register("same")
    def input_fn(data_sources, params, training):
        def next_batch(rng):
            bits = rng.integers(0, 2, (4, 3))
            return {"inputs": bits}, bits
        return next_batch

    @register_model("table")
    def table(shapes, settings):
        return keras.layers.Embedding(2, 2)

    @register_callback("stop_at")
    class StopAt(keras.callbacks.Callback):
        def __init__(self, step: int):
            super().__init__()
            self.step = step

        def on_train_batch_end(self, batch, logs):
            self.model.stop_training = logs["step"] == self.step
"""
SETTINGS = {
    "model.name": "table",
    "board.show": "nothing",
    "optimizer.learning_rate": 0.1,
    "training": {"eval_every": 2, "log_every": 1, "eval_examples": 8, "best_metric": "loss"},
}


def train(*callbacks, run="run", steps=8, **overrides):
    write("plugins/same.py", PLUGIN)
    options = {"config": {"task": "same"}, "overrides": SETTINGS | overrides, "quiet": True, "resume": True}
    return seqyard.train(run=run, steps=steps, callbacks=callbacks, **options)


def column(name, split="train", run="run"):
    return [record[name] for record in logged(run, split)]


class Scores(stock.Callback):
    """Logs `score`, and keeps each epoch's weights."""

    def __init__(self, *scores):
        super().__init__()
        self.scores, self.weights = scores, []

    def on_epoch_end(self, epoch, logs):
        logs["score"] = self.scores[epoch]
        self.weights.append(self.model.get_weights()[0])


def test_the_hooks_come_in_the_order_of_fit_with_the_runs_figures():
    def recorder(calls):
        hooks = [
            f"on_{part}_{end}"
            for part in ("train", "epoch", "train_batch", "test")
            for end in ("begin", "end")
        ]
        return stock.LambdaCallback(
            **{
                h: lambda *a, h=h, **k: calls.append((h, *(x for x in a if isinstance(x, int))))
                for h in hooks
            }
        )

    plain, x, theirs, ours = keras.Sequential([keras.layers.Dense(1)]), np.zeros((2, 1)), [], []
    plain.compile("sgd", "mse", run_eagerly=True)
    plain.fit(x, x, 1, 2, verbose=0, validation_data=(x, x), callbacks=[recorder(theirs)])
    history = stock.History()
    train(recorder(ours), history, stock.ModelCheckpoint("at-{epoch}.keras"), steps=4)
    assert ours == theirs
    assert history.history["val_loss"] == column("loss", "valid")
    assert history.history["loss"] == pytest.approx(np.reshape(column("loss"), (2, 2)).mean(axis=1))
    np.testing.assert_array_equal(
        keras.saving.load_model("at-2.keras").get_weights(), seqyard.load("run").model.get_weights()
    )
    train(run="without", steps=4)
    ours, theirs = outcome("run"), outcome("without")
    assert ours["arrays"].pop("callbacks") and ours == theirs


def test_a_plugins_callback_stops_the_run_which_is_then_finished():
    run = train(**{"training.callbacks": {"stop_at": {"step": 3}, "csv_logger": {"filename": "log.csv"}}})
    assert (run.stopped_by, run.metrics["step"], column("step", "valid")) == ("StopAt", 3, [2, 3])
    assert list_runs(Path("run"))[0].state == "stopped early"
    before, rows = outcome("run"), Path("log.csv").read_text()
    assert seqyard.train(run="run", resume=True, quiet=True).metrics == run.metrics
    assert (outcome("run"), Path("log.csv").read_text()) == (before, rows)
    assert seqyard.train(run="run", steps=9, resume=True, quiet=True).metrics["step"] == 9


@pytest.mark.parametrize("decay", [slow(0), 0.9])
def test_early_stopping_gives_the_run_its_best_weights_with_their_figures(decay):
    scores = Scores(1, 2, 2, 2, 2)
    stopper = stock.EarlyStopping("score", mode="min", patience=3, restore_best_weights=True)
    run = train(scores, stopper, steps=10, **{"optimizer.average_decay": decay})
    losses = column("loss", "valid")
    assert losses[3] < losses[0]  # So the run would have chosen otherwise.
    assert (run.metrics["step"], run.step, run.metrics["loss"]) == (8, 2, losses[0])
    np.testing.assert_array_equal(seqyard.load("run").model.get_weights()[0], scores.weights[0])
    latest = seqyard.load("run", checkpoint="latest")
    np.testing.assert_array_equal(latest.model.get_weights()[0], scores.weights[3])


def test_weights_that_a_callback_leaves_are_validated_and_kept():
    blank = stock.LambdaCallback(on_train_end=lambda logs: blank.model.set_weights([np.zeros((2, 2))]))
    with pytest.warns(UserWarning, match="trivial baseline"):
        run = train(blank, steps=4, **{"optimizer.average_decay": 0.9})
    assert run.metrics["loss"] == list_runs(Path("run"))[0].best == pytest.approx(np.log(2))
    assert not seqyard.load("run").model.get_weights()[0].any()


def test_the_schedule_holds_until_a_callback_sets_the_rate():
    plateau = stock.ReduceLROnPlateau("score", mode="min", factor=0.5, patience=1)
    train(Scores(2, 1, 1, 0), plateau, **{"optimizer.decay_fraction": 1})
    assert column("learning_rate") == pytest.approx(np.array([8, 7, 6, 5, 4, 3, 1.5, 1.5]) / 80)

    scores = Scores(0, 0, 0)
    train(
        stock.LearningRateScheduler(lambda epoch, rate: rate if epoch < 2 else 0.0), scores, run="b", steps=6
    )
    assert column("learning_rate", run="b") == [0.1] * 4 + [0] * 2
    assert (scores.weights[0] != scores.weights[1]).all() and (scores.weights[1] == scores.weights[2]).all()


@pytest.mark.slow
def test_a_run_with_callbacks_resumes_exactly_after_a_kill_and_after_their_errors():
    def usual(run, *first):
        return train(
            *first,
            Scores(1, 2, 2, 2, 2),
            stock.LearningRateScheduler(lambda epoch, rate: 0.9 * rate),
            stock.ReduceLROnPlateau("score", mode="min", patience=2, min_delta=0.5),
            stock.EarlyStopping("score", mode="min", patience=3, restore_best_weights=True),
            stock.CSVLogger(f"{run}.csv"),
            run=run,
            steps=10,
            **{"training.checkpoint_every": 3},
        )

    def failing(hook, at):
        return stock.LambdaCallback(**{hook: lambda number, logs: 1 / (number - at)})

    whole = usual("whole")
    with pytest.raises(ZeroDivisionError, match="Step 1 is saved"):
        usual("parts", failing("on_train_batch_end", 0))
    with pytest.raises(ZeroDivisionError, match="Step 4 is saved"):
        usual("parts", failing("on_epoch_end", 1))
    with killed_at(8):
        usual("parts")
    assert usual("parts").metrics == whole.metrics
    assert Path("parts.csv").read_text() == Path("whole.csv").read_text()
    assert [row["step"] for row in csv.DictReader(Path("parts.csv").read_text().splitlines())] == list("2468")
    ours, theirs = outcome("parts"), outcome("whole")
    del ours["arrays"]["callbacks"], theirs["arrays"]["callbacks"]  # They hold the file's name.
    assert ours == theirs


def test_a_stored_run_resumes_with_its_callbacks_state():
    """It was killed in its second epoch. The first one's score and weights stay the best."""
    write("plugins/same.py", PLUGIN)
    shutil.copytree(ROOT / "tests/run_with_callbacks", "run")
    scores = Scores(None, 2, 2, 2)
    stopper = stock.EarlyStopping("score", mode="min", patience=2, restore_best_weights=True)
    run = seqyard.train(run="run", resume=True, quiet=True, callbacks=[scores, stopper])
    assert (run.step, run.metrics["step"], column("learning_rate")) == (2, 6, [0.25] * 6)
    np.testing.assert_array_equal(run.model.get_weights()[0], scores.weights[0])


def test_terminate_on_nan_returns_the_best_checkpoint():
    def explode(epoch, rate):
        return float("nan") if epoch else rate

    with pytest.warns(UserWarning, match=r"TerminateOnNaN has ended training.* at step 4"):
        run = train(stock.LearningRateScheduler(explode), stock.TerminateOnNaN())
    assert (run.step, run.stopped_by, run.evaluate()["loss"]) == (2, "TerminateOnNaN", run.metrics["loss"])


def test_a_monitor_is_told_which_way_is_better():
    saver = stock.ModelCheckpoint(
        "best.weights.h5", "val_token_accuracy", save_best_only=True, save_weights_only=True
    )
    train(saver, steps=2)
    assert (saver.mode, saver.best) == ("max", 1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: stock.EarlyStopping, "should be an instance"),
        (lambda: stock.BackupAndRestore("backup"), "resume=True"),
        (lambda: stock.LambdaCallback(on_test_batch_end=print), "only computed for the whole split"),
        (lambda: stock.ReduceLROnPlateau("val_accuracy"), "Did you mean 'val_token_accuracy'"),
    ],
)
def test_what_cannot_work_is_refused_before_training(make, message):
    with pytest.raises(InputError, match=message):
        train(make())
    assert not Path("run").exists()


def test_what_shows_only_in_training_is_refused_then():
    with pytest.raises(InputError, match=r"monitors 'scroe'.*Did you mean 'score'"):
        train(Scores(1), stock.ReduceLROnPlateau("scroe", mode="min"))
    freeze = stock.LambdaCallback(on_epoch_begin=lambda *_: setattr(freeze.model, "trainable", False))
    with pytest.raises(InputError, match="changed which weights are trainable"):
        train(freeze, run="frozen")


@pytest.mark.filterwarnings("ignore:the model does not beat")
@pytest.mark.slow
def test_a_refit_gives_both_trainings_to_the_callbacks():
    options = {"data": EXAMPLE_DATA["classify"], "steps": 1, "refit": True, "quiet": True}
    options["overrides"] = {"model.units": 2, "model.embedding": 2, "board.show": "nothing"}
    with pytest.raises(InputError, match="a refit has no validation data"):
        seqyard.train("classify", callbacks=[stock.EarlyStopping()], **options)
    seqyard.train("classify", callbacks=[history := stock.History()], **options)
    assert (len(history.history["loss"]), len(history.history["val_loss"])) == (2, 1)
