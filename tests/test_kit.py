"""`new`, `preview`, `check` and `seqyard.testing`."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from invoked import invoked
from seqyard import InputError, register, train
from seqyard.api.preview import preview
from seqyard.api.scaffold import write_plugin
from seqyard.cli.output import training_report
from seqyard.data.quality import overlap
from seqyard.testing import assert_dataset_matches, check_task
from support import PARITY, ROOT, TINY, cli, is_sure, reversals, task_data, train_until, write, write_pairs


def test_a_new_plugin_can_be_previewed_checked_and_trained():
    commands = [line.split()[1:] for line in invoked("new", "my-task").stdout.splitlines()[1:]]
    assert [command[0] for command in commands] == ["preview", "check", "train"]
    shown = invoked(*commands[0], "--count", 9).stdout
    assert "inputs      [64, 12]" in shown
    lines = [line.replace("->", "").split() for line in shown.split("Examples:\n")[1].splitlines()]
    assert [list(itertools.accumulate(given, max)) for given in lines[::2]] == lines[1::2] and len(
        lines
    ) == 18
    assert {line.split()[0] for line in invoked(*commands[1]).stdout.splitlines()} == {"ok"}
    assert train_until(is_sure, "my-task", overrides={"training.eval_examples": 200}).predict(
        ["3 1 4 1 5 2"]
    ) == ["3 3 4 4 5 5"]


@pytest.mark.parametrize("kind", ["pairs", "stream"])
@pytest.mark.eager
def test_the_other_templates(kind):
    write_plugin("mine", kind)
    assert {verdict.status for verdict in check_task("mine")} == {"ok"}
    given, wanted = preview(task_data("mine"), "test", 1).splitlines()[-2:]
    if kind == "pairs":
        assert wanted.strip(" ->").replace("<eos>", "").split("·")[:-1] == sorted(
            given.strip().split("·")[:-1]
        )
    else:
        assert wanted.removeprefix("    -> ").startswith(given.strip().removeprefix("after ").rstrip("\\n"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("taken", "already exists"),
        ("../x", "letters"),
        ("_x", "letters"),
        ("registry", "letters"),
        ("notes", "exists"),
    ],
)
def test_new_overwrites_nothing(name, message):
    write("plugins/notes.py", "# mine")
    register("taken")(lambda data_sources, params, training: [])
    with pytest.raises(InputError, match=message):
        write_plugin(name)
    assert [path.read_text() for path in Path("plugins").glob("*.py")] == ["# mine"]


@pytest.mark.parametrize("name", ["addition", "sort", "parity", "copy", "reverse"])
@pytest.mark.eager
def test_the_built_in_tasks_pass(name):
    assert {verdict.status for verdict in check_task(name)} == {"ok"}


FAULTY = """
    import itertools
    import numpy as np
    from seqyard import register

    POOL = np.random.default_rng(0).normal(size=(3000, 4, 1))
    UNSEEDED = np.random.default_rng()

    @register("faulty")
    def input_fn(data_sources, params, training):
        for number in itertools.count(1):
            x = np.random.normal(size=(params.batch_size, 4, 1))
            mask, y = np.ones((len(x), 4)), np.random.randint(0, 2, (len(x), 4))
            late = training and number == 60
            {}
            yield {{"inputs": x, "target_mask": mask}}, y
"""


@pytest.mark.filterwarnings("ignore:the first 20")
@pytest.mark.parametrize(
    ("line", "check", "detail"),
    [
        ("y = y[:, :3]", "shapes", "'y' has the shape [64, 3]"),
        ("x = np.tile(x, 2) if late else x", "shapes", "train batch 60: 'inputs' has the shape [64, 4, 2]"),
        ("x[5, 2] += np.nan if late else 0", "shapes", "'inputs' is nan in example 5, step 2"),
        (
            "mask[1, 3] = -1 if late else 1",
            "masks",
            "train batch 60: 'target_mask' is -1 in example 1, step 3",
        ),
        ("mask *= not late", "masks", "0 everywhere"),
        ("y[7, 0] = 9 if late else 0", "label range", "is 9 in example 7, step 0; the classes are 0 to 1"),
        ("x = POOL[:64] if training else x", "fresh batches", "all the same"),
        ("x += UNSEEDED.normal(size=x.shape)", "repeatability", "other train batches"),
        ("x[:15] = POOL[np.random.randint(0, 500, 15)]", "overlap", "where chance would give 0.0%"),
    ],
)
@pytest.mark.eager
def test_each_fault_fails_its_own_check_alone(line, check, detail):
    write("plugins/faulty.py", FAULTY.format(line))
    with pytest.raises(AssertionError, match="the task 'faulty' failed") as failure:
        check_task("faulty", overrides={"model.units": 2})
    (failed,) = (verdict for verdict in failure.value.verdicts if verdict.status != "ok")
    assert (failed.check, failed.status) == (check, "failed") and detail in failed.detail


@pytest.mark.eager
def test_a_leak_between_files_fails_the_command_and_a_small_task_only_warns():
    pairs = reversals(300, letters="abcdefghijklmnop", longest=8)
    write_pairs("data/train.tsv", pairs[:250])
    write_pairs("data/valid.tsv", pairs[200:])
    done = cli("check", "--task", "pairs", "--data", "data", status=2)
    assert "warning: 50 of 100 validation examples are in training too" in done.stderr
    assert "overlap: 50.0% of 100 validation examples are among 250" in done.stderr
    assert "ok      masks" in done.stdout
    write("plugins/parity.py", PARITY)
    assert [verdict.check for verdict in check_task("parity") if verdict.status == "warning"] == ["overlap"]


def test_the_chance_of_overlap_is_the_true_one_for_independent_steps():
    draws = [tuple(row) for row in np.random.default_rng(0).integers(0, 2, (3000, 10))]
    assert overlap(draws[:1000], draws[1000:]) == pytest.approx([1 - (1 - 2**-10) ** 1000] * 2, abs=0.03)


@pytest.mark.parametrize(
    ("name", "wanted"),
    [("copy", lambda digits: digits), ("reverse", lambda digits: digits[::-1])],
)
def test_copy_and_reverse_are_what_they_say(name, wanted):
    features, y = task_data(name).first_raw("train")
    read = [row[:n].tolist() for row, n in zip(features["inputs"], features["difficulty"], strict=True)]
    truth = {
        "inputs": [digits + [10] * (16 - len(digits)) for digits in read],
        "seq_length": [2 * len(digits) for digits in read],
    }
    assert_dataset_matches([(features, y)], truth, batch_size=64)
    batch = next(task_data(name).training_batches(0))
    assert [batch.answer(batch.labels, row).tolist() for row in range(64)] == list(map(wanted, read))
    assert {len(digits) for digits in read} == set(range(1, 9))


@pytest.mark.slow
def test_the_example_model_learns_a_built_in_task():
    overrides = {"model": {"name": "tcn", "units": 16, "layers": 2}, "params.max_length": 3}
    run = train_until(is_sure, "reverse", plugins=ROOT / "docs/examples/tcn.py", overrides=overrides)
    assert run.predict(["4 0 7", "12"]) == ["7 0 4", "2 1"]


TRUTH = {"x": [[0.5, 1], [2, 3], [4, 5]], "n": [1, 2, 3], "word": ["a", "é", "c"]}


def rows(**changes):
    columns = {**TRUTH, "x": np.array(TRUTH["x"], "float32"), "other": [0, 0, 0], **changes}
    return tf.data.Dataset.from_tensor_slices(columns)


def test_matching_datasets():
    assert_dataset_matches(rows(x=np.array(TRUTH["x"]) + 4e-5), TRUTH)
    assert_dataset_matches(rows().batch(2), TRUTH, batch_size=2)
    assert_dataset_matches(rows().batch(3).as_numpy_iterator(), TRUTH, 3)
    assert_dataset_matches([({"x": [np.nan]}, "b")], {"x": [[np.nan]], "y": [b"b"]})
    ragged = tf.data.Dataset.from_tensor_slices((tf.ragged.constant([[1], [2, 3]]),)).batch(2)
    assert_dataset_matches(ragged, {0: [[1], [2, 3]]}, 2)


@pytest.mark.parametrize(
    ("dataset", "batch_size", "message"),
    [
        (lambda: rows(x=[[0.5, 1], [2, 3.0001], [4, 5]]), None, "row 1, column 'x'"),
        (lambda: rows(x=[[0.5], [2], [4]]), None, "row 0, column 'x'"),
        (lambda: rows(n=[1, 2, 4]).batch(2), 2, "row 2, column 'n': found 4, wanted 3"),
        (lambda: rows(word=["a", "e", "c"]), None, "row 1, column 'word'"),
        (lambda: rows().take(2), None, "too few rows: wanted 3, found 2"),
        (lambda: rows().repeat().batch(2), 2, "too many rows: wanted 3"),
        (lambda: rows().batch(3), 2, "row 0, column 'x': its batch has 3 rows, not 2"),
        (lambda: rows().batch(1), 2, "row 1: the batch before it has fewer than 2 rows"),
        (lambda: [{"x": [0.5, 1]}], None, "row 0, column 'n': it is missing"),
    ],
)
def test_a_mismatch_names_its_row_and_column(dataset, batch_size, message):
    with pytest.raises(AssertionError, match=message):
        assert_dataset_matches(dataset(), TRUTH, batch_size)


@pytest.mark.eager
def test_a_tasks_parse_and_format_are_never_tried_on_invented_lines():
    calls = []

    @register("letters", parse=lambda *given: calls.append(given), format=lambda *given: calls.append(given))
    def input_fn(data_sources, params, training):
        return lambda rng: ({"inputs": (ids := rng.integers(0, 26, (params.batch_size, 5)))}, ids % 2)

    report = training_report(train("letters", steps=1, overrides=TINY, quiet=True), [])
    assert "give the task a `describe`" in report and "'YOUR LINE'" in report
    assert not calls
