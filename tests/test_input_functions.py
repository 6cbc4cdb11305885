"""Each form of input function gives fresh, repeatable batches and trains."""

import random
import textwrap
from itertools import islice

import numpy as np
import pytest

import seqyard
from seqyard import InputError
from seqyard.api.scaffold import write_plugin
from seqyard.kinds.examples import dataset
from seqyard.testing import check_task
from support import TINY, task_data, train_until, write

HEAD = """
import random
import numpy as np
import tensorflow as tf
from .registry import register

def pair(x):
    return {"inputs": x}, tf.cast(x[..., 0] > 0, tf.int32) if tf.is_tensor(x) else (x[..., 0] > 0).astype(int)

@register("sign")
def input_fn(data_sources, params, training):
    shape = (params.batch_size, 3, 1)
    def draw():
        return np.random.normal(size=shape).astype("float32")
"""
FORMS = {
    "rng": "return lambda rng: pair(rng.normal(size=shape))",
    "np_random": "return lambda: pair(draw())",
    "random": "return lambda: pair(np.reshape([random.gauss(0, 1) for _ in range(shape[0] * 3)], shape))",
    "generator": "while True: yield pair(draw())",
    "tf_ops": "return lambda: pair(tf.random.normal(shape))",
    "tf_function": "return tf.function(lambda: pair(tf.random.normal(shape)))",
    "numpy_in_a_constant": "return lambda: pair(tf.constant(draw()))",
    "eager_only": "return lambda: pair(tf.constant(tf.random.normal(shape).numpy()))",
    "numpy_function": "return lambda: pair(tf.numpy_function(draw, [], tf.float32))",
    "numpy_function_rng": """
        return lambda rng: pair(tf.numpy_function(lambda: rng.normal(size=shape), [], tf.float64))
    """,
    "drawn_beforehand": "return lambda: pair(tf.numpy_function(lambda x: x, [draw()], tf.float32))",
    "py_func_of_lists": """
        def lists():
            x = draw()
            return list(x), [[int(v > 0) for v in row[:, 0]] for row in x]
        def next_batch():
            x, y = tf.compat.v1.py_func(lists, [], [tf.float32, tf.int64])
            x.set_shape(shape)
            return {"inputs": x}, tf.one_hot(y, 2)
        return next_batch
    """,
    "dataset": """
        data = tf.data.Dataset.from_tensor_slices(np.random.normal(size=(999, 3, 1)))
        return data.shuffle(99).repeat().batch(shape[0]).map(pair)
    """,
    "dataset_from_inner": """
        return lambda: tf.data.Dataset.range(1).repeat().map(lambda _: pair(tf.random.normal(shape)))
    """,
    "dataset_from_generator": """
        def batches():
            while True: yield draw()
        return tf.data.Dataset.from_generator(batches, output_signature=tf.TensorSpec(shape)).map(pair)
    """,
    "one_shot_iterator": """
        def next_batch():
            data = tf.data.Dataset.from_tensor_slices(np.random.normal(size=(999, 3, 1))).batch(shape[0])
            return pair(tf.compat.v1.data.make_one_shot_iterator(data).get_next())
        return next_batch
    """,
}


def plugin(body):
    write("plugins/sign.py", HEAD + textwrap.indent(textwrap.dedent(body), "    "))


def has_learnt(metrics):
    return metrics["token_accuracy"] > 0.97


def firsts(batches, count=4):
    return [float(batch.inputs[0, 0, 0]) for batch in islice(batches, count)]


@pytest.mark.parametrize("form", FORMS)
def test_batches_are_fresh_repeatable_and_apart_from_the_other_splits(form):
    plugin(FORMS[form])
    few = {"training.eval_examples": 400}
    data = task_data("sign", few)
    batch = next(data.training_batches(0))
    assert batch.inputs.shape == (64, 3, 1)
    assert (batch.labels == (batch.inputs > 0)).all()

    train, valid = firsts(data.training_batches(0)), firsts(data.evaluation_batches("valid"))
    others = firsts(data.training_batches(1)) + firsts(data.evaluation_batches("test"))
    assert len({*train, *valid, *others}) == 16
    assert firsts(task_data("sign").training_batches(0)) == train
    assert firsts(task_data("sign", {**few, "training.batch_size": 7}).evaluation_batches("valid")) == valid


@pytest.mark.parametrize("form", ["tf_ops", "py_func_of_lists", "dataset"])
@pytest.mark.slow
def test_a_plugin_of_tensors_learns(form):
    plugin(FORMS[form])
    run = train_until(has_learnt, "sign", overrides={**TINY, "optimizer.learning_rate": 0.02})
    assert run.predict(["2 -1.5 1", "-1"]) == ["1 0 1", "0"]


def test_a_finite_dataset_is_repeated_in_training_and_scored_whole():
    plugin("return tf.data.Dataset.range(750).batch(1).batch(3).batch(shape[0]).map(pair)")
    data = task_data("sign", {"training.eval_examples": 10})
    assert firsts(data.training_batches(0), 6) == [0, 192, 384, 576, 0, 192]
    assert [len(batch) for batch in data.evaluation_batches("valid")] == [100, 100, 50]


def test_each_epoch_is_shuffled_anew_and_repeatably():
    plugin("return tf.data.Dataset.range(1536).batch(1).batch(3).shuffle(512).batch(shape[0]).map(pair)")
    order = firsts(task_data("sign").training_batches(0), 24)
    assert order[:8] != order[8:16] != order[16:]
    assert firsts(task_data("sign").training_batches(0), 24) == order


# The files hold one number a line, and are read in order.
FROM_FILES = {
    "generator": "yield from batches",
    "function": "return lambda rng: next(batches)",
    "dataset": """
        specs = {"inputs": tf.TensorSpec((None, 1, 1))}, tf.TensorSpec((None, 1), tf.int32)
        return tf.data.Dataset.from_generator(lambda: batches, output_signature=specs)
    """,
    "repeated": "while True: yield from map(pair, parts)",
    "sampled": "return lambda rng: pair(rng.choice(x, shape[0]))",
}
SAMPLE = {**TINY, "training.eval_examples": 130}


def sorted_file(form):
    """300 negative numbers, and then 150 positive ones."""
    plugin(
        "x = np.loadtxt(data_sources[0]).reshape(-1, 1, 1)\n"
        "batches = map(pair, parts := np.split(x, range(shape[0], len(x), shape[0])))\n"
        + textwrap.dedent(FROM_FILES[form])
    )
    return write("dev.txt", "".join(f"{number + 0.5}\n" for number in range(-300, 150)))


def scored(data):
    return np.concatenate([batch.inputs.ravel() for batch in data.evaluation_batches("valid")])


@pytest.mark.parametrize("form", ["generator", "function", "dataset"])
def test_files_that_end_are_scored_whole(form):
    file = sorted_file(form)
    assert scored(task_data("sign", SAMPLE, [file])).tolist() == np.loadtxt(file).tolist()


def test_an_endless_source_gives_exactly_the_examples_asked_for():
    plugin(FORMS["generator"])
    assert [len(batch) for batch in task_data("sign", SAMPLE).evaluation_batches("valid")] == [100, 30]


def test_a_function_that_samples_its_files_needs_no_warning():
    file = sorted_file("sampled")
    found = scored(task_data("sign", SAMPLE, [file]))
    assert len(found) == 130 and (found > 0).mean() == pytest.approx(1 / 3, abs=0.12)


@pytest.mark.parametrize(("bound", "value"), [("_MOST_READ", 9000), ("_MOST_READ_BYTES", 100_000)])
def test_files_that_repeat_without_end_are_sampled(bound, value, monkeypatch):
    monkeypatch.setattr(dataset, bound, value)
    file = sorted_file("repeated")
    with pytest.warns(UserWarning, match=r"valid split has not ended after \d,\d+ examples, so 300 of"):
        first, again = (scored(task_data("sign", {"training.eval_examples": 300}, [file])) for _ in range(2))
    assert first.tolist() == again.tolist() and len(first) == 300
    assert (first > 0).mean() == pytest.approx(1 / 3, abs=0.08) and len(set(first)) > 200


@pytest.mark.eager
def test_a_run_keeps_the_examples_that_it_was_validated_on():
    file = sorted_file("generator")
    np.savetxt("train.txt", np.random.default_rng(0).normal(size=200))
    data = ["train.txt", file]
    run = seqyard.train("sign", data=data, steps=1, overrides=SAMPLE, quiet=True)
    assert run.metrics["examples"] == seqyard.load(run.path).evaluate()["examples"] == 450
    run.manifest.columns.clear()  # As the first release stored it
    with pytest.warns(UserWarning, match="only the first 130 examples of the valid split"):
        assert scored(run.dataset("valid")).tolist() == np.loadtxt(file)[:130].tolist()


def test_a_bare_plugin_learns_from_batches_that_vary_in_size_and_length():
    plugin("return lambda rng: pair(rng.normal(size=(rng.integers(20, 40), rng.integers(1, 9), 1)))")
    assert train_until(has_learnt, "sign", overrides={**TINY, "optimizer.learning_rate": 0.02}).predict(
        ["2 -1.5 1", "-1"]
    ) == ["1 0 1", "0"]


def test_a_frozen_batch_is_pointed_out():
    plugin("batch = pair(draw())\nreturn lambda: batch")
    with pytest.warns(UserWarning, match="training batches of 'sign' are all the same"):
        task_data("sign").prepare()


def test_undeclared_parameters_are_passed_on_and_slips_pointed_out():
    plugin("return lambda: pair(draw() * params.scale + getattr(params, 'shift', 0))")
    with pytest.raises(InputError, match=r"reads params\.scale, which is not set"):
        task_data("sign").prepare()
    data = task_data("sign", ["params.scale=1e-3", "params.shfit=5"])
    with pytest.warns(UserWarning, match=r"not read params\.shfit\. Did you mean 'shift'"):
        _, validation = data.prepare()
    assert validation[0].inputs.std() == pytest.approx(1e-3, rel=0.2)


def test_a_bug_in_the_plugin_keeps_its_traceback():
    plugin("return lambda: 1 / 0")
    with pytest.raises(ZeroDivisionError) as error:
        seqyard.train("sign")
    assert error.traceback[-1].path.name == "sign.py"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return pair(draw())", "should return a function.*it returned tuple"),
        ("return iter([])", "gave no training batch"),
        ("return lambda: None", r"sign\.py:9\), train batch 1: wanted a pair \(features, y\); found None"),
        (
            "for i in range(99): yield pair(np.random.normal(size=(4, 3, 1 + (i == 20 and training))))",
            r"train batch 21: 'inputs' has the shape \[4, 3, 2\]; the model was built for floats \[B, T, 1\]",
        ),
    ],
)
@pytest.mark.eager
def test_breaking_the_contract_names_the_task_and_the_batch(body, message):
    plugin(body)
    with pytest.raises(InputError, match=message):
        seqyard.train("sign", steps=30, overrides=TINY, quiet=True)


def test_a_feature_that_no_model_reads_is_pointed_out():
    plugin("return lambda: ({**pair(x := draw())[0], 'speaker': ['Ada'] * len(x)}, pair(x)[1])")
    with pytest.warns(UserWarning, match="gives 'speaker', which no model can read"):
        task_data("sign").prepare()


@pytest.mark.eager
def test_the_callers_random_generators_are_left_as_they_were():
    def next_draws(between):
        random.seed(1)
        np.random.seed(2)
        np.random.normal()  # NumPy keeps the second of each two for later.
        between()
        return random.random(), np.random.normal(size=2).tolist()

    def everything():
        run = seqyard.train("sign", steps=1, overrides=TINY, quiet=True)
        seqyard.load(run.path).evaluate()
        check_task("sign", overrides=TINY)
        for kind in ("pairs", "stream"):
            write_plugin(f"my_{kind}", kind)
            task_data(f"my_{kind}").prepare()

    plugin(FORMS["random"])
    assert next_draws(everything) == next_draws(lambda: None)


@pytest.mark.parametrize(
    "body",
    [
        "x = tf.compat.v1.py_func(lambda: int('mine'), [], tf.float32)",
        # Run eagerly, it fails before the bug, as a list is flattened.
        "x, _ = tf.compat.v1.py_func(lambda: ([1.0, 2.0], 3), [], [tf.float64, tf.int64]); int('mine')",
        "x = tf.numpy_function(draw, [], tf.float32).numpy(); int('mine')",
    ],
    ids=["within py_func", "in code for a graph", "in eager code"],
)
def test_a_bug_beside_a_py_func_is_raised_as_it_is(body):
    plugin(f"def next_batch():\n    {body}\n    return pair(x)\nreturn next_batch")
    with pytest.raises(ValueError, match=r"invalid literal.*mine") as error:
        task_data("sign").prepare()
    assert error.traceback[-1].path.name == "sign.py"
