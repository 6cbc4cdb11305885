"""Curricula, added losses, weights' names, `model.predict`, `seqyard.dataset`, and docs/loop.md."""

import re
from itertools import islice

import keras
import numpy as np
import pytest

import seqyard
from seqyard import InputError
from seqyard.models.names import attribute_paths
from support import EXAMPLE_DATA, ROOT, curves, killed_at, log_softmax, logged, outcome, task_data, write

GROWING = """
    import keras
    import numpy as np
    from seqyard import register, register_model

    @register("growing", stateless=True, hold_out=HOLD_OUT)
    def input_fn(data_sources, params, training):
        def next_batch(rng, step):
            ids = rng.integers(0, step + 1, (2, 2 + step // 3))
            return {"inputs": ids, "difficulty": np.full(2, step)}, ids % 2
        return next_batch

    class Costly(keras.layers.Layer):
        def call(self, x):
            self.add_loss(keras.ops.convert_to_tensor(0.25))
            self.add_loss(keras.ops.convert_to_tensor(0.5))
            return x

    @register_model("table")
    def table(shapes, settings):
        ones = keras.layers.Embedding(shapes.tokens, 2, "ones", keras.regularizers.L2(0.01))
        return keras.Sequential([ones, Costly(name="tax")])
"""
SMALL = {"model.name": "table", "board.show": "curves", "training": {"eval_examples": 4, "log_every": 1}}
pytestmark = pytest.mark.filterwarnings("ignore:the model does not beat")


def growing(hold_out=0):
    write("plugins/growing.py", GROWING.replace("HOLD_OUT", str(hold_out)))


def steps_of(batches):
    return [int(batch.difficulty[0]) for batch in batches]


@pytest.mark.parametrize("hold_out", [0, 0.5])  # A hold-out empties some batches, which are no steps.
@pytest.mark.filterwarnings("ignore:.*in training")
def test_a_batch_is_told_its_step_and_the_other_splits_the_last(hold_out):
    growing(hold_out)
    data = task_data("growing", {"training.steps": 200, "training.eval_examples": 4})
    shapes, validation = data.prepare()
    assert steps_of(islice(data.training_batches(0), 30)) == list(range(1, 31))
    assert steps_of(islice(data.training_batches(0, 150), 2)) == [151, 152]
    assert set(steps_of(validation)) == {200}
    assert (shapes.tokens, shapes.steps, data.preprocessor.trained_range) == (201, None, (1, 200))


@pytest.mark.slow
def test_a_curriculum_resumes_exactly_and_keeps_its_validation_when_extended():
    growing()
    options = {"overrides": SMALL | {"training.checkpoint_every": 4}, "quiet": True, "resume": True}
    seqyard.train("growing", run="whole", steps=7, **options)
    with killed_at(6):
        seqyard.train("growing", run="parts", steps=7, **options)
    seqyard.train("growing", run="parts", **options)
    assert outcome("parts") == outcome("whole")
    seqyard.train("growing", run="parts", steps=8, **options)
    assert steps_of(seqyard.load("parts").dataset("test").evaluation_batches("test")) == [7, 7]


def test_a_step_that_would_never_change_is_refused():
    seqyard.register("frozen")(lambda *_: lambda step: iter([]))
    with pytest.raises(InputError, match="should return one batch a call"):
        task_data("frozen").prepare()


@pytest.mark.eager
@pytest.mark.parametrize("accumulate", [1, 2])
def test_added_losses_have_their_own_curves(accumulate):
    growing()
    run = seqyard.train("growing", steps=1, overrides=SMALL | {"training.accumulate": accumulate}, quiet=True)
    (record,), decay = logged(run.path, "train"), 0.01 * run.model.count_params()
    wanted = {
        "loss": np.log(2),
        "added_loss": 0.75 + decay,
        "added_loss/network/tax": 0.75,
        "added_loss/regularizers": decay,
    }
    assert {name: value for name, value in record.items() if "loss" in name} == pytest.approx(wanted)
    assert curves(run.path)["train", "added_loss"] == [(1, pytest.approx(0.75 + decay))]


def test_weights_are_named_by_their_attributes():
    class Block(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.gate, self._out = (keras.layers.Dense(1, use_bias=False) for _ in range(2))
            self.decays = {"slow": self.add_weight(())}
            self.add_weight(())

    model = keras.layers.Layer()
    model.blocks = [Block()]
    model.head = keras.Sequential([keras.layers.PReLU(), keras.layers.Dense(1, name="last")])
    for layer in (model.blocks[0].gate, model.blocks[0]._out, model.head):
        layer.build((1, 1))
    paths = attribute_paths(model)
    assert {paths[id(weight)] for weight in model.weights} == {
        *(f"blocks/0/{name}" for name in ("gate/kernel", "out/kernel", "decays/slow", "weight_1")),
        *(f"head/{name}" for name in ("0/alpha", "last/kernel", "last/bias")),
    }


@pytest.mark.eager
def test_predict_gives_a_users_networks_logits():
    growing()
    run = seqyard.train("growing", steps=2, overrides=SMALL, quiet=True)
    ids = np.array([[0, 1, 2], [2, 2, 1], [1, 0, 0]])
    logits = run.model.predict(ids, batch_size=2)
    np.testing.assert_array_equal(logits, run.model.get_weights()[0][ids])
    assert [" ".join(map(str, row)) for row in logits.argmax(-1)] == run.predict(["0 1 2", "2 2 1", "1 0 0"])
    with pytest.raises(InputError, match="holds the token id 99"):
        run.model.predict([[99]])


@pytest.mark.eager
def test_predict_feeds_a_model_its_own_answers():
    run = seqyard.load(ROOT / "tests/runs/format-1/pointer")
    values = np.array([0.5, -1, 2, 0.25])
    inputs = np.hstack([values, 0 * values])[None, :, None]
    picks = run.model.predict({"inputs": inputs, "target_mask": [[0] * 4 + [1] * 4]})[0, 4:].argmax(-1)
    assert values[picks].tolist() == list(map(float, run.predict(["0.5 -1 2 0.25"])[0].split()))
    with pytest.raises(InputError, match="must know which steps want one"):
        run.model.predict(inputs)


@pytest.mark.eager
def test_predict_says_where_an_array_is_not_enough():
    with pytest.raises(InputError, match=r"Use run\.predict"):
        seqyard.load(ROOT / "tests/runs/format-2/tagger").model.predict(np.zeros((1, 2), int))


def test_a_dataset_has_the_tasks_batches_and_keras_scores_them_by_the_mask():
    @seqyard.register("late")
    def input_fn(data_sources, params, training):
        def next_batch(rng, step):  # The first batches share a length, which Keras would take for all.
            ids = rng.integers(0, 3, (4, 2 + step // 3))
            return {"inputs": ids}, np.where(ids == 2, -1, ids) * (np.arange(ids.shape[1]) > 0)

        return next_batch

    overrides = {"training": {"steps": 4, "eval_every": 2, "eval_examples": 4}}
    train, valid = (seqyard.dataset("late", split, overrides=overrides) for split in ("train", "valid"))
    own = list(islice(task_data("late", overrides).training_batches(0), 4))
    for (x, y, weights), batch in zip([*train, *train], own, strict=True):
        np.testing.assert_array_equal(
            [x, y, weights], [batch.inputs, batch.labels[..., 0].clip(0), batch.mask[..., 0]]
        )
    model = keras.Sequential([keras.layers.Embedding(train.shapes.tokens, train.shapes.classes)])
    model.compile("sgd", seqyard.MaskedSequenceLoss())
    model.fit(train, epochs=2, shuffle=False, verbose=0)
    ((x, y, weights),) = (map(np.array, batch) for batch in valid)
    losses = -np.take_along_axis(log_softmax(model.get_weights()[0][x]), y[..., None], -1)[..., 0]
    assert model.evaluate(valid, verbose=0) == pytest.approx(np.average(losses, weights=weights), rel=1e-5)


@pytest.mark.parametrize("shape", [(), (3,), (3, 2)])
def test_a_dataset_of_floats_suits_the_losses_of_keras(shape):
    seqyard.register("floats")(
        lambda *_: lambda rng: ({"inputs": rng.normal(size=(4, 3, 1))}, rng.normal(size=(4, *shape)))
    )
    ((_, y, weights),) = seqyard.dataset("floats", "test", overrides={"training.eval_examples": 4})
    outputs = np.zeros((4, *shape, 1)[: max(2, 2 * len(shape[:1]) + 1)], "float32")
    assert float(keras.losses.MeanSquaredError()(y, outputs, weights)) == pytest.approx(np.mean(np.square(y)))


def test_a_forecasts_dataset_does_not_train_on_its_validation_rows():
    def targets(split):
        found = seqyard.dataset("forecast", split, features=["inputs"], data=EXAMPLE_DATA["forecast"])
        return sum(float(np.sum(weights)) for _, _, weights in found)

    refitted = task_data("forecast", data=[EXAMPLE_DATA["forecast"]])
    refitted.prepare()
    with_them = islice(refitted.training_batches(0), refitted.epoch_steps())
    assert targets("valid") and targets("train") < sum(batch.mask.min(axis=-1).sum() for batch in with_them)


@pytest.mark.slow
def test_the_loop_page():
    text = (ROOT / "docs/loop.md").read_text(encoding="utf-8")
    first, *plugins, fit = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    exec(first, {})
    write("plugins/mine.py", "".join(plugins))
    config = write("mine.yaml", re.search(r"```yaml\n(.*?)```", text, re.DOTALL)[1].replace("0.95", "0.4"))
    overrides = {"optimizer": {"name": "sign", "threshold": 1e-4}, "training.eval_every": 5, "model.units": 4}
    assert seqyard.train("growing", config=config, overrides=overrides).stopped_by == "GoodEnough"
    exec(fit.replace("epochs=2", "epochs=2, steps_per_epoch=20"), names := {})
    before, after = names["model"].history.history["val_loss"]
    assert after < before
