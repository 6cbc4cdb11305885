"""`--min-probability`, and the thresholds that `evaluate` finds."""

import csv
import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

import seqyard
from invoked import invoked
from seqyard import InputError
from seqyard.kinds.abstaining import Claim, thresholds
from seqyard.kinds.classify.labels import SeveralLabels
from servers import serving
from support import EXAMPLE_DATA, EXPORTS, ROOT, write

RUN, EXPORT = ROOT / "tests/runs/format-2/classifier", EXPORTS / "classifier"
TICKETS = list(csv.reader(EXAMPLE_DATA["classify"].read_text().splitlines()))[1:]
TEXTS = [text for text, _ in TICKETS[:20]]


def by_goal(rows):
    return {row["goal"]: row for row in rows}


def drawn(rng, count):
    """Claims that are calibrated."""
    probabilities = rng.beta(4, 0.7, count)
    return list(map(Claim, probabilities.tolist(), (rng.random(count) < probabilities).tolist()))


@pytest.fixture(scope="module")
def export():
    return seqyard.load(EXPORT)


@pytest.fixture(scope="module")
def plain(export):
    return [best for best, *_ in export.answers(TEXTS)]


@pytest.fixture(scope="module")
def middle(plain):
    return float(np.median([best.score for best in plain]))


def test_each_row_has_the_figures_of_its_threshold():
    rng = np.random.default_rng(0)
    claims = drawn(rng, 900) + [Claim(p, False, False) for p in rng.beta(2, 3, 100)]
    probabilities, is_right, is_known = map(np.array, zip(*claims, strict=True))
    rows = by_goal(thresholds(claims, 0.9, 0.5))
    for row in rows.values():
        given = probabilities >= float(f"{row['min_probability']:.4f}")
        assert [row[name] for name in ("answered", "precision", "known_right", "unknown_rejected")] == (
            pytest.approx(
                [
                    given.mean(),
                    is_right[given].mean(),
                    (is_right & given)[is_known].mean(),
                    1 - given[~is_known].mean(),
                ]
            )
        )
    assert rows["answer 80%"]["answered"] == pytest.approx(0.8, abs=0.002)
    assert rows["as given"]["min_probability"] == 0.5

    def decided_well(at):
        return np.where(probabilities >= at, is_right, ~is_known).sum()

    assert decided_well(rows["reject unknown"]["min_probability"]) == max(map(decided_well, probabilities))
    given = probabilities >= rows["precision 90%"]["min_probability"]
    low = binomtest(int(is_right[given].sum()), int(given.sum())).proportion_ci(0.9, "wilson").low
    assert 0.9 <= low < 0.903


def test_a_wanted_precision_holds_on_new_data():
    rng = np.random.default_rng(1)
    new = rng.beta(4, 0.7, 50_000)
    found = [
        by_goal(thresholds(drawn(rng, 600), 0.93))["precision 93%"]["min_probability"] for _ in range(100)
    ]
    reached = [new[new >= at].mean() for at in found if at is not None]
    assert len(reached) > 90
    assert np.mean(np.array(reached) >= 0.93) >= 0.9


def test_a_few_right_answers_promise_no_high_precision():
    rows = by_goal(thresholds([Claim(0.9 + n / 1000, True) for n in range(30)]))
    assert (rows["precision 90%"]["min_probability"], rows["precision 99%"]["min_probability"]) == (0, None)


def test_an_unlikely_label_gives_way_to_a_blank(export, plain, middle):
    wanted = [best.text if best.score >= middle else "" for best in plain]
    assert "" in wanted and any(wanted)
    assert export.predict([*TEXTS, " "], min_probability=middle) == [*wanted, ""]
    assert export.predict(TEXTS, min_probability=0) == [best.text for best in plain]
    for (best, *others), before in zip(
        export.answers(TEXTS, nbest=3, min_probability=middle), plain, strict=True
    ):
        assert best.details["abstained"] == (before.score < middle)
        assert (best.text or best.details["best_guess"], best.score) == (before.text, before.score)
        assert all(other.score >= middle for other in others)

    write("texts.csv", "\n".join(["text", *(f'"{text}"' for text in TEXTS)]))
    invoked("predict", EXPORT, "--input=texts.csv", "--output=out.csv", "--min-probability", middle)
    assert [row["answer"] for row in csv.DictReader(Path("out.csv").read_text().splitlines())] == wanted
    write("texts.txt", "\n".join(TEXTS))
    assert (
        invoked("predict", EXPORT, "--input=texts.txt", "--min-probability", middle).stdout.splitlines()
        == wanted
    )


@pytest.mark.eager
def test_evaluate_tells_what_predict_then_does(middle):
    rows = [*TICKETS[:60], ("is my lamp late", "other"), ("my password and my parcel", "other")]
    run = seqyard.load(RUN)
    found = by_goal(run.evaluate(data=rows, min_probability=middle, precision=0.6)["abstaining"])
    answers = run.predict([text for text, _ in rows], min_probability=middle)
    given = [answer == label for answer, (_, label) in zip(answers, rows, strict=True) if answer]
    assert (found["as given"]["answered"], found["as given"]["precision"]) == (
        len(given) / 62,
        np.mean(given),
    )
    assert found["as given"]["unknown_rejected"] == answers[-2:].count("") / 2
    assert "precision 60%" in found


def test_of_several_labels_the_unlikely_ones_are_left_out():
    labels, each = SeveralLabels(["a", "b", "c"]), np.array([0.9, 0.6, 0.2])
    answers = labels.answers(np.log(each / (1 - each)), 4)
    best, *others = labels.at_least(answers, 0.7)
    assert (best.text, best.details["labels"], best.details["abstained"]) == ("a", ["a"], False)
    assert best.details["probability"] == pytest.approx(0.9 * 0.4 * 0.8) == math.exp(best.log_probability)
    assert not any(other.details["labels"] for other in others)
    none = labels.at_least(answers, 0.95)[0]
    assert (none.text, none.details["abstained"], none.details["best_guess"]) == ("", True, "a,b")
    assert none.details["probability"] == pytest.approx(0.9 * 0.6 * 0.8)  # That of the best guess
    assert labels.at_least(answers, 0)[0].text == "a,b"


def test_the_server_has_a_default_that_a_request_can_change(export, middle):
    write("texts.txt", "\n".join(TEXTS))
    options = ("--json", "--explain", "--min-probability", middle)
    said = invoked("predict", EXPORT, "--input=texts.txt", *options).stdout.splitlines()
    with serving(EXPORT, "--min-probability", middle) as server:
        assert server.outputs("/predict", TEXTS, explain=True) == list(map(json.loads, said))
        assert [
            one["answer"] for one in server.outputs("/predict", TEXTS, min_probability=0)
        ] == export.predict(TEXTS)
        assert server.ask("/predict", {"inputs": ["a"], "min_probability": 80})[0] == 422


@pytest.mark.parametrize("name", ["transformer", "forecaster", "gpt2"])
def test_it_is_refused_where_there_is_no_such_probability(name):
    with pytest.raises(InputError, match="is for labels and spans"):
        seqyard.load(EXPORTS / name).predict(["a"], min_probability=0.5)
    with pytest.raises(InputError, match="is for labels and spans"):
        seqyard.load(EXPORTS / name, overrides={"decoding.min_probability": 0.5})


def test_a_format_that_cannot_abstain_is_refused():
    with pytest.raises(InputError, match="a SavedModel never abstains"):
        seqyard.load(RUN, overrides={"decoding.min_probability": 0.5}).export("export")


@pytest.mark.parametrize("value", [-0.1, 80, math.nan])
def test_it_is_a_probability(export, value):
    with pytest.raises(InputError, match="from 0 to 1"):
        export.predict(["a"], min_probability=value)
