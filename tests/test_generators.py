"""The built-in generators, against Python's own `sum` and `sorted`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqyard import InputError
from seqyard.plugin.task import TASKS
from support import task_data

seeds = st.integers(0, 10**6)


def draw(name, seed, batch_size=8, **params):
    task = TASKS.get(name)
    return task.input_fn([], task.make_params(params, batch_size), True)(np.random.default_rng(seed))


@given(seeds, st.integers(1, 20), st.booleans())
def test_sort(seed, longest, end_flag):
    features, y = draw("sort", seed, min_length=1, max_length=longest, end_flag=end_flag)
    assert features["inputs"].shape == (8, 2 * longest, 1 + end_flag)
    assert y.shape == (8, 2 * longest, longest)
    assert (features["difficulty"] == features["seq_length"]).all()
    for inputs, mask, length, labels in zip(
        features["inputs"], features["target_mask"], features["seq_length"], y, strict=True
    ):
        n = length // 2
        values = inputs[:n, 0].tolist()
        wanted = np.zeros_like(labels)
        wanted[range(n, 2 * n), sorted(range(n), key=values.__getitem__)] = 1
        assert (labels == wanted).all()
        assert mask.tolist() == [0] * n + [1] * n + [0] * (2 * longest - 2 * n)
        assert not inputs[n:].any()
        assert not end_flag or inputs[:n, 1].tolist() == [0] * (n - 1) + [1]


def test_sort_draws_uniform_lengths_and_normal_values():
    features, _ = draw("sort", 0, 7000)
    lengths, counts = np.unique(features["seq_length"] // 2, return_counts=True)
    assert lengths.tolist() == list(range(2, 16))
    assert counts == pytest.approx(500, rel=0.15)
    values = features["inputs"][features["inputs"] != 0]
    assert (values.mean(), values.std()) == pytest.approx((0, 1), abs=0.02)


def read_number(row, order):
    places = row.reshape(-1, 10)
    length = int(places.sum())
    assert (places[:length].sum(axis=1) == 1).all()
    digits = "".join(map(str, places[:length].argmax(axis=1)))[:: 1 if order == "msb" else -1]
    assert digits == str(int(digits))
    return int(digits)


@given(
    seeds,
    st.sampled_from([(1, 1), (5, 5), (10, 2), (11, 1), (101, 30)]),
    st.sampled_from(["msb", "lsb"]),
    st.booleans(),
)
def test_addition(seed, size, order, end_marker):
    steps, width = size
    features, y = draw(
        "addition", seed, 3, max_difficulty=steps, num_digits=width, digit_order=order, end_marker=end_marker
    )
    places, classes = width + (1 if steps <= 10 else 2 if steps <= 100 else 3), 10 + end_marker
    assert features["inputs"].shape == (3, steps, width * 10)
    assert y.shape == (3, steps, places * classes)
    assert (features["difficulty"] == features["seq_length"]).all()
    for inputs, mask, count, labels in zip(
        features["inputs"], features["target_mask"], features["seq_length"], y, strict=True
    ):
        numbers = [read_number(row, order) for row in inputs[:count]]
        wanted = np.zeros((steps, places, classes))
        for step in range(count):
            digits = [int(d) for d in str(sum(numbers[: step + 1]))][:: 1 if order == "msb" else -1]
            digits += [10] * (places - len(digits)) * end_marker
            wanted[step, range(len(digits)), digits] = 1
        assert (labels == wanted.reshape(steps, -1)).all()
        assert (mask == wanted.sum(axis=-1)).all()
        assert not inputs[count:].any()


def test_addition_defaults_are_the_papers_and_draws_are_uniform():
    features, y = draw("addition", 0, 5000)
    assert (y.shape, features["target_mask"].shape) == ((5000, 5, 60), (5000, 5, 6))
    assert np.bincount(features["seq_length"])[1:] == pytest.approx(1000, rel=0.1)
    firsts = np.array([read_number(row, "msb") for row in features["inputs"][:, 0]])
    assert (firsts >= 10000).mean() == pytest.approx(0.2 * 0.9, abs=0.02)
    assert (firsts == 0).mean() == pytest.approx(0.2 * 0.11111, abs=0.006)


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("addition", {"num_classes": 10, "end_marker": True}, "num_classes is 10, but each place has 11"),
        ("addition", {"min_digits": 6}, r"min_digits \(6\) is above num_digits \(5\)"),
        ("sort", {"min_length": 16}, r"min_length \(16\) is above max_length \(15\)"),
    ],
)
def test_parameters_that_disagree(name, params, message):
    with pytest.raises(InputError, match=message):
        draw(name, 0, **params)


@pytest.mark.parametrize("order", ["msb", "lsb"])
def test_addition_lines_round_trip(order):
    task = TASKS.get("addition")
    params = task.make_params({"digit_order": order, "end_marker": True, "num_classes": 11}, 1)
    for line in ("12 + 0345+0 + 1234567", "12 345\t0 1234567"):
        inputs = task.parse(line, params)["inputs"]
        assert [read_number(row, order) for row in inputs] == [12, 345, 0, 1234567]
        assert task.describe({"inputs": inputs, "seq_length": 4}, params) == "12 + 345 + 0 + 1234567"
    assert (
        task.format(np.array([[9, 9, 9, 9], [1, 2, 10, 4]]), "", params) == {"msb": "12", "lsb": "21"}[order]
    )


def test_a_share_of_training_sums_have_columns_that_make_nine():
    def share(split="train", **params):
        sizes = {"min_difficulty": 2, "max_difficulty": 2, "min_digits": 5}
        data = task_data(
            "addition",
            {"training": {"batch_size": 1200, "eval_examples": 1200}, "params": {**sizes, **params}},
        )
        batches = [next(data.training_batches(0))] if split == "train" else data.evaluation_batches(split)
        rows = (batch.row(row) for batch in batches for row in range(len(batch)))
        sums = (
            [number.zfill(5) for number in data.preprocessor.describe(row)[0].split(" + ")] for row in rows
        )
        return np.mean([int(a) + int(b) == 9 for both in sums for a, b in zip(*both, strict=True)])

    # A tenth do by chance, and so does a tenth of the rest.
    assert share() == pytest.approx(0.1 + 0.9 * 0.3 * 0.8, abs=0.02)
    for plain in (share("valid"), share(carry_share=0), share(digit_order="msb")):
        assert plain == pytest.approx(0.1, abs=0.02)
