"""The diagnostic tasks, against plain Python that solves each from its line of text."""

import inspect
import re
from collections import Counter
from itertools import accumulate

import numpy as np
import pytest

from seqyard import InputError
from seqyard.plugin.task import TASKS
from support import task_data


def recall(line):
    pairs, queries = line.split(" ? ")
    table = dict(pair.split(":") for pair in pairs.split())
    assert sorted(queries.split()) == sorted(table) and len(set(table.values())) == len(pairs.split())
    assert max(map(int, table)) < min(map(int, table.values()))
    return [table[key] for key in queries.split()]


def induction(line):
    words = line.split()
    return [words[words.index("*") + 1]]


def arithmetic(line, modulus=5):
    words = line.split()
    return [eval("".join(words[:end])) % modulus for end in range(1, len(words) + 1, 2)]


def brackets(line, deepest=8):
    closing, stack = {"(": ")", "[": "]", "{": "}", "<": ">"}, ["."]
    for bracket in line.split():
        if bracket in closing:
            stack.append(closing[bracket])
        else:
            assert stack.pop() == bracket
        assert len(stack) <= deepest + 1
        yield stack[-1]


def permutations(line):
    """As products of permutation matrices."""
    places = np.arange(1, len(line.split()[0]) + 1)
    matrices = (np.equal.outer(places, [*map(int, word)]).astype(int) for word in line.split())
    return ["".join(map(str, places @ product)) for product in accumulate(matrices, np.matmul)]


SOLVERS = {
    "parity": lambda line: [total % 2 for total in accumulate(map(int, line.split()))],
    "recall": recall,
    "selective_copy": lambda line: re.findall(r"\d+", line),
    "induction": induction,
    "modular_arithmetic": arithmetic,
    "brackets": brackets,
    "permutations": permutations,
}


def opened(name, **params):
    data = task_data(name, {"params": params, "training.eval_examples": 100})
    data.shapes, data.valid = data.prepare()
    return data


def examples(data, batch, count=30):
    """Rows of a batch, each with its line and its expected answer."""
    rows = [batch.row(row) for row in range(count)]
    return [(row, *data.preprocessor.describe(row)) for row in rows]


@pytest.mark.parametrize(
    ("name", "params", "solve"),
    [
        *((name, {}, solve) for name, solve in SOLVERS.items()),
        ("recall", {"min_length": 1, "max_length": 5, "vocab_size": 13}, recall),
        ("selective_copy", {"min_length": 3, "tokens": 3, "vocab_size": 4}, SOLVERS["selective_copy"]),
        ("induction", {"min_length": 3, "max_length": 6}, induction),
        ("modular_arithmetic", {"modulus": 13}, lambda line: arithmetic(line, 13)),
        ("brackets", {"types": 2, "max_depth": 2}, lambda line: brackets(line, 2)),
        *(("permutations", {"group": group}, permutations) for group in ("S4", "A5", "S5")),
    ],
)
def test_each_answer_follows_from_its_line(name, params, solve):
    data = opened(name, **params)
    for batch in (data.valid[0], data.harder_batches(1)[0]):
        for row, line, expected in examples(data, batch):
            assert expected.split() == [*map(str, solve(line))]
            question, length = data.preprocessor.question(line, data.shapes), row.seq_length[0]
            assert question.inputs.tolist() == row.inputs[:, :length].tolist()
            assert question.asked.tolist() == row.asked[:, :length].tolist()


@pytest.mark.parametrize("name", SOLVERS)
def test_the_worked_example_of_each_plugin_is_right(name):
    source = inspect.getsource(inspect.getmodule(TASKS.get(name).input_fn))
    line, answers = re.search(r"inputs +(.+)\n *y +(.+)", source).groups()
    line = re.sub(r"^(\d+) (\d+) (\d+) (\d+) ", r"\1:\2 \3:\4 ? ", line) if name == "recall" else line
    assert [word for word in answers.split() if word != "-"] == [*map(str, SOLVERS[name](line))]


@pytest.mark.parametrize(
    ("name", "params", "trained", "harder"),
    [
        ("parity", {"max_length": 4, "harder_length": 6}, {1, 2, 3, 4}, {5, 6}),
        ("parity", {"min_length": None, "max_length": 2}, {2}, {3, 4, 5, 6, 7, 8}),
        ("induction", {"min_length": None, "harder_length": 1024}, {64}, {128, 256, 512, 1024}),
        ("recall", {"max_length": 3, "vocab_size": 10}, {3}, {4, 5}),
    ],
)
def test_harder_examples_are_longer_than_any_trained_one(name, params, trained, harder):
    data = opened(name, **params)
    assert set(data.valid[0].difficulty) == trained
    assert set(data.harder_batches(1)[0].difficulty) == harder


@pytest.mark.parametrize(("fewer", "pairs"), [(True, {1, 2, 3}), (False, {3})])
def test_recall_trains_on_fewer_pairs_than_it_is_tested_on(fewer, pairs):
    data = opened("recall", max_length=3, train_on_fewer=fewer)
    assert (set(next(data.training_batches(0)).difficulty), set(data.valid[0].difficulty)) == (pairs, {3})


def test_there_are_no_harder_examples_once_every_key_is_used():
    assert opened("recall", max_length=4, vocab_size=8).harder_batches(1) == []


@pytest.mark.parametrize(("group", "order"), [("S3", 6), ("A5", 60), ("S5", 120)])
def test_permutations_are_drawn_from_the_whole_group(group, order):
    data = opened("permutations", group=group)
    assert (data.shapes.tokens, data.shapes.classes) == (order, order)


def test_brackets_open_half_of_the_time():
    data = opened("brackets", min_length=None)
    after = Counter(
        bracket in "([{<"
        for _, line, answers in examples(data, data.valid[0], 100)
        for top, bracket in zip(answers.split(), line.split()[1:], strict=False)
        if top != "."
    )
    assert after[True] / after.total() == pytest.approx(0.49, abs=0.03)  # A few are at the greatest depth.


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("parity", {"min_length": 33}, r"min_length \(33\) is above max_length \(32\)"),
        ("parity", {"harder_length": 32}, r"harder_length \(32\) should be above max_length \(32\)"),
        ("recall", {"harder_length": 200}, "200 pairs need a vocab_size of 400; found 128"),
        ("selective_copy", {"min_length": 7}, "8 tokens do not fit into a length of 7"),
        ("induction", {"max_length": 2}, "max_length"),
    ],
)
def test_parameters_that_disagree(name, params, message):
    with pytest.raises(InputError, match=message):
        TASKS.get(name).make_params(params, 1)


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("recall", ["7:130 2 ? 2", "7:130", "? 7", "a:b ? a"]),
        ("selective_copy", [". . .", ". 4 . 9", "1 " * 9, "1 " * 7 + "15", "1 " * 7 + "0"]),
        ("induction", ["1 2 *", "* 1 * 2", "1 * *", "* 16 *"]),
        ("modular_arithmetic", ["1 +", "5", "1 2 3", "1 / 2", "+ 1 +"]),
        ("brackets", ["( a )"]),
        ("permutations", ["213 113", "1234"]),
    ],
)
def test_a_malformed_line_is_refused(name, lines):
    task = TASKS.get(name)
    for line in lines:
        with pytest.raises(ValueError, match="wanted"):
            task.parse(line, task.make_params({}, 1))
