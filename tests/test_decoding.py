"""Searches and sampling, against scripted logits."""

from collections import Counter
from functools import partial
from itertools import islice, product

import numpy as np
import pytest
import tensorflow as tf

from seqyard.decoding.arrays import Arrays
from seqyard.decoding.beam import array_turn, beam_search, continued, first_beams, stepped_search, widened
from seqyard.decoding.sampling import sample
from support import log_softmax

CLASSES, STATES = 4, 97


def script(seed):
    """Logits for each state. A state is a hash of the row and all its tokens, so a wrong reordering shows."""
    return np.random.default_rng(seed).normal(0, 1.5, (STATES, CLASSES)).astype("float32")


def log_probability(table, row, tokens):
    state, total, previous = row, 0.0, -1
    for token in [*tokens, 0]:
        state = (state * 5 + previous + 1) % STATES
        total, previous = total + log_softmax(table[state])[token], token
    return total


def search(table, rows, limits, width, **options):
    def step(t, previous, state):
        state = (state * 5 + previous[:, 0] + 1) % STATES
        return tf.gather(table, state)[:, None], state

    state = widened(tf.constant(rows), width)
    found = beam_search(step, state, tf.constant(limits), max(limits) + 1, width=width, end=0, **options)
    return [
        [
            (tuple(ids[ids >= 0]), total, score)
            for ids, total, score in zip(*row, strict=True)
            if score > -1e20
        ]
        for row in zip(*(part.numpy() for part in found), strict=True)
    ]


@pytest.mark.parametrize("penalty", [0.0, 0.6, 1.0])
@pytest.mark.parametrize(("seed", "banned"), [(0, ()), (1, (1,))])
def test_a_wide_beam_ranks_every_sequence_as_enumeration_does(seed, penalty, banned):
    table, tokens = script(seed), [token for token in range(1, CLASSES) if token not in banned]
    found = search(table, [3, 8], [3, 2], 40, length_penalty=penalty, banned=banned)
    for row, limit, hypotheses in zip([3, 8], [3, 2], found, strict=True):
        totals = {
            s: log_probability(table, row, s) for n in range(limit + 1) for s in product(tokens, repeat=n)
        }
        assert {ids: total for ids, total, _ in hypotheses} == pytest.approx(totals, abs=1e-4)
        scores = sorted((total / (len(s) + 1) ** penalty for s, total in totals.items()), reverse=True)
        assert [score for *_, score in hypotheses] == pytest.approx(scores, abs=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_a_beam_of_one_is_greedy(seed):
    table, state, tokens = script(seed), 3, [-1]
    while len(tokens) <= 6 and (token := table[state := (state * 5 + tokens[-1] + 1) % STATES].argmax()):
        tokens.append(token)
    [[(ids, total, _)]] = search(table, [3], [6], 1)
    assert (ids, total) == (tuple(tokens[1:]), pytest.approx(log_probability(table, 3, tokens[1:]), abs=1e-4))


@pytest.mark.parametrize("seed", range(2))
def test_a_narrow_beam_gives_true_scores_whatever_its_neighbours(seed):
    table, rows, limits = script(seed), [1, 2, 3], [9, 2, 6]
    for row, limit, together in zip(rows, limits, search(table, rows, limits, 3), strict=True):
        assert [ids for ids, *_ in together] == [ids for ids, *_ in search(table, [row], [limit], 3)[0]]
        assert len(set(together)) == 3
        for ids, total, _ in together:
            assert len(ids) <= limit
            assert total == pytest.approx(log_probability(table, row, ids), abs=1e-4)


@pytest.mark.parametrize(("seed", "width"), [(0, 1), (1, 2), (2, 3)])
def test_dropping_finished_rows_and_stepping_in_python_change_nothing(seed, width):
    table, rows, limits, sizes = script(seed), np.arange(4), np.array([9, 1, 6, 3], np.int32), []

    def step(memory, t, previous, state):
        sizes.append(len(memory))
        state = (state * 5 + previous[:, 0] + 1 + tf.repeat(memory, width)) % STATES
        return tf.gather(table, state)[:, None], state

    def graph(memory, *arguments):
        return tf.nest.map_structure(np.array, continued(partial(step, memory), *arguments, end=0))

    memory, state = rows.astype(np.int32), widened(tf.constant(rows, tf.int32), width)
    search = partial(beam_search, step, state, limits, 10, width=width, end=0, banned=[1], memory=(memory,))
    wanted, whole = search(), sum(sizes)
    turn, first = (
        array_turn(graph, end=0, length_penalty=1.0, banned=[1]),
        first_beams(Arrays, limits, 10, width),
    )
    for way in (partial(search, drops_rows=True), partial(stepped_search, turn, memory, state, first)):
        sizes.clear()
        for part, other in zip(way(), wanted, strict=True):
            np.testing.assert_allclose(part, other, 1e-5)
        assert sum(sizes) < whole


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, [0.1, 0.5, 0.15, 0.25]),
        ({"temperature": 0.5}, np.array([0.01, 0.25, 0.0225, 0.0625]) / 0.345),
        ({"temperature": 0}, [0, 1, 0, 0]),
        ({"top_p": 0.7}, [0, 2 / 3, 0, 1 / 3]),
        ({"top_p": 0.01}, [0, 1, 0, 0]),
        ({"banned": [1]}, [0.2, 0, 0.3, 0.5]),
    ],
)
def test_sampling_draws_with_the_right_chances(options, wanted):
    logits = np.log([0.1, 0.5, 0.15, 0.25]) + 7
    counts = Counter(
        islice(sample(lambda *_: (logits, None), None, [0], np.random.default_rng(0), **options), 3000)
    )
    assert [counts[token] / 3000 for token in range(4)] == pytest.approx(list(wanted), abs=0.025)
    assert all(wanted[token] for token in counts)


def test_a_seed_draws_by_rank_and_of_equal_tokens_the_earlier_ranks_first():
    logits, order = np.log(np.float32([0.1, 0.3, 0.1, 0.3, 0.1, 0.1])), np.array([1, 3, 0, 2, 4, 5])
    wanted = np.random.default_rng(0).choice(order, 50, p=[0.3, 0.3, 0.1, 0.1, 0.1, 0.1])
    drawn = sample(lambda *_: (logits, None), None, [0], np.random.default_rng(0))
    assert list(islice(drawn, 50)) == list(wanted)


def test_sampling_reads_the_prompt_and_then_its_own_tokens():
    def step(tokens, total):
        return np.eye(10)[(total := total + sum(tokens)) % 10], total

    assert list(islice(sample(step, 0, [1, 2], np.random.default_rng(0), temperature=0), 4)) == [3, 6, 2, 4]
