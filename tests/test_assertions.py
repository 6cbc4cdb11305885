"""Each assertion stops a real training run, with and without XLA."""

import re
from pathlib import Path

import numpy as np
import pytest

import seqyard
from seqyard import CheckFailed
from support import TINY, cli, write

PLUGIN = """
    import keras
    import numpy as np
    from seqyard import register, register_model

    @register("spoilt")
    def input_fn(data_sources, params, training):
        for step in range(1, 100):
            x = np.random.uniform(1, 2, (4, 3, 1))
            y, mask = (x[..., 0] > 1.5).astype(int), np.ones((4, 3))
            if step == 25 and training == {in_training}:
                {fault}
            yield {{"inputs": x, "target_mask": mask}}, y

    @register_model("root", settings={{"units": 2}})
    def root(shapes, settings):
        # At an input of 0 the loss is finite and its gradient is not.
        sqrt = keras.layers.Activation(lambda x: keras.ops.sqrt(x * x))
        return keras.Sequential([keras.layers.Dense(2, use_bias=False), sqrt])
"""
ROOT_MODEL = {**TINY, "model.name": "root", "board.show": "nothing"}  # Far quicker to trace than an LSTM
FAULTS = {
    "mask_non_negative": ("mask[2, 1] = -3", r"target_mask is -3 in example 2 \(position 1\)"),
    "mask_sum": ("mask[:] = 0", "target_mask is 0 everywhere"),
    "labels_in_range": ("y[1, 2] = 7", r"the label is 7 in example 1 \(position 2\); the classes are 0 to 1"),
    "loss_finite": ("x[3, 0] = np.nan", r"inputs is nan in example 3 \(position 0\)"),
    "gradient_finite": ("x[0, 0] = 0", r"example \d has the largest loss"),
}


def plugin(check, in_training=True):
    write("plugins/spoilt.py", PLUGIN.format(fault=FAULTS[check][0], in_training=in_training))


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("check", FAULTS)
def test_a_failure_is_explained_and_the_last_checkpoint_kept(check, jit):
    plugin(check)
    overrides = {**ROOT_MODEL, "training.jit": jit, "training.checkpoint_every": 10}
    with pytest.raises(CheckFailed) as error:
        seqyard.train("spoilt", steps=40, run="run", overrides=overrides, quiet=True)
    assert error.value.check == check
    wanted = rf"assertion '{check}' failed at step 25: .*Found: {FAULTS[check][1]}"
    wanted += r".*Try: .*step-25\.npz.*step 20 is untouched"
    assert re.search(wanted, str(error.value), re.DOTALL)

    with np.load("run/failures/step-25.npz") as saved:
        found = {"x": saved["inputs"], "y": saved["y"], "mask": saved["target_mask"], "np": np}
    place, value = FAULTS[check][0].split(" = ")
    np.testing.assert_array_equal(eval(place, found), eval(value, found))
    kept = seqyard.load("run")
    assert kept.step == 20
    assert all(np.isfinite(weight).all() for weight in kept.model.get_weights())


def test_the_command_exits_with_3_under_xla():
    plugin("labels_in_range")
    settings = ("training.jit=true", "training.eval_examples=8", "model.name=root", "board.show=nothing")
    done = cli("train", "--task", "spoilt", *(f"--set={setting}" for setting in settings), status=3)
    assert "assertion 'labels_in_range' failed at step 25" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_validation_batch_is_checked_too():
    plugin("loss_finite", in_training=False)
    with pytest.raises(CheckFailed, match="'loss_finite' failed at valid batch 25"):
        seqyard.train("spoilt", steps=2, overrides=ROOT_MODEL, quiet=True)


@pytest.mark.eager
def test_weights_that_overflow_are_never_saved():
    plugin("loss_finite")
    optimizer = {"name": "sgd", "learning_rate": 1e38, "weight_decay": 1e5}
    overrides = {**ROOT_MODEL, "optimizer": optimizer, "training.checkpoint_every": 1}
    with pytest.raises(CheckFailed, match="'weights_finite' failed at step 1"):
        seqyard.train("spoilt", run="run", overrides=overrides)
    assert not list(Path("run/checkpoints").iterdir())
