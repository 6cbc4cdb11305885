"""`classify`: its files, its hold-out, its metrics against scikit-learn's, and its answers."""

import csv
import json
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

import seqyard
from seqyard import InputError, read_labelled
from seqyard.kinds.classify.calibration import fitted_temperature
from seqyard.kinds.classify.labels import SeveralLabels
from seqyard.kinds.metrics import Metric, MetricSet
from seqyard.text.words import pieces_of, split_words
from support import EXAMPLE_DATA, TINY, cli, curves, eagerly, log_softmax, opened, served, train_until, write

TICKETS = list(csv.reader(EXAMPLE_DATA["classify"].read_text().splitlines()))[1:]
SMALL = {**TINY, "model.embedding": 16}
HARD = [
    "\uff37here is MY lamp?!",
    "İstanbul ΟΔΟΣ straße",
    "我的台灯 é 👍🏽 x\u00a0y",
    "a",
    "my parcel is late " * 2000 + "login " * 900,
    "login\tpassword 3.5%",
    " ",
]


def table(name, header, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows] if header else rows)
    return name


def targets(data):
    return {line: target for split in ("train", "valid") for line, target, _ in data._split(split)}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Trained so briefly that it makes mistakes."""
    folder, overrides = tmp_path_factory.mktemp("classify"), {**SMALL, "board.show": "all"}
    with eagerly():
        return seqyard.train(
            "classify",
            data=EXAMPLE_DATA["classify"],
            run=folder / "run",
            steps=25,
            overrides=overrides,
            quiet=True,
        )


def test_words_and_their_pieces():
    assert split_words("It's £3.5, हिन्दी 猫だ") == [
        "It",
        "'",
        "s",
        "£",
        "3",
        ".",
        "5",
        ",",
        "हिन्दी",
        "猫",
        "だ",
    ]
    assert pieces_of("Cat9") == ["^c", "9$", "^ca", "t9$", "^cat", "at9$", "^cat9", "cat9$", "", "", "=Xx9"]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (["Frage", "Kategorie"], lambda n, text, label: [text, label]),
        (["sentiment", "review"], lambda n, text, label: [label, text]),
        (None, lambda n, text, label: [label, text]),
        (None, lambda n, text, label: [text, label]),
        (["", "id", "Betreff", "Art"], lambda n, text, label: [n, n, text, label]),
    ],
)
def test_the_columns_are_found(header, row):
    path = table("a.csv", header, [row(n, *ticket) for n, ticket in enumerate(TICKETS)])
    assert list(map(list, read_labelled(path))) == TICKETS


def test_columns_that_cannot_be_told_are_asked_for():
    with pytest.raises(InputError, match=r"Say which to read.*params\.target"):
        list(
            read_labelled(table("a.csv", ["text", "x", "y"], [[text, label, "a"] for text, label in TICKETS]))
        )


@pytest.mark.parametrize(
    ("cells", "params", "label_type", "wanted"),
    [
        (["10", "9.0", "0"], {}, "one", ["10", "9", "0"]),
        (["Food, Drink", "Arts, Crafts", "Sport"], {}, "one", ["Food, Drink", "Arts, Crafts", "Sport"]),
        (["b|a", "a", "b"], {}, "several", [("a", "b"), ("a",), ("b",)]),
        (["['b', 'a']", "[]", '["a"]'], {}, "several", [("a", "b"), (), ("a",)]),
        (["a b", "", "c"], {"label_separator": " "}, "several", [("a", "b"), (), ("c",)]),
        (["1.5", "2", "-3e2"], {}, "number", [1.5, 2, -300]),
        (["1,5", "1", "5"], {}, "number", [1.5, 1, 5]),
        (["1", "2", "30"], {"label_type": "number"}, "number", [1, 2, 30]),
        (list(map(str, range(30))), {}, "number", range(30)),
    ],
)
def test_the_type_of_target(cells, params, label_type, wanted):
    path = table("a.csv", ["text", "label"], [[f"text {n}", cells[n % len(cells)]] for n in range(30)])
    data = opened("classify", path, **params)
    assert (data.preprocessor.label_type, targets(data)) == (
        label_type,
        {f"text {n}": wanted[n % len(cells)] for n in range(30)},
    )


def test_a_column_for_each_label():
    path = table("a.csv", ["text", "even", "big"], [[f"n {n}", 1 - n % 2, n > 9] for n in range(20)])
    found = targets(opened("classify", path, target=["even", "big"]))
    assert [found[f"n {n}"] for n in (1, 2, 11, 12)] == [(), ("even",), ("big",), ("big", "even")]
    with pytest.raises(InputError, match=r"line 2: .* each holds 1 or 0; found 'n 0' under 'text'"):
        opened("classify", path, source="big", target=["even", "text"])


@pytest.mark.parametrize(
    ("labels", "params", "message"),
    [
        (["a"] * 9, {}, "takes 2 to 50,000 labels; found 1"),
        (["1", "x"] * 5, {"label_type": "number"}, "line 3: wanted a number; found 'x'"),
        (list("abc"), {}, "leave a label with no example"),
    ],
)
def test_labels_that_cannot_be_learnt(labels, params, message):
    with pytest.raises(InputError, match=message):
        opened(
            "classify",
            table("a.csv", ["text", "label"], [[f"text {n}", one] for n, one in enumerate(labels)]),
            **params,
        )


def test_the_hold_out_is_stratified_and_keeps_rare_classes_and_repeats_in_training():
    sizes = {"a": 700, "b": 250, "c": 48, "rare": 1, "rarer": 1}
    rows = [[f"{label} {n}", label] for label, size in sizes.items() for n in range(size)]
    rows += rows[:50]
    data, shuffled = (
        opened("classify", table(f"{way}.csv", ["text", "label"], rows[::way])) for way in (1, -1)
    )
    held = {example[:2] for example in data._split("valid")}
    assert Counter(label for _, label in held) == pytest.approx({"a": 70, "b": 25, "c": 5}, abs=1)
    assert held == {example[:2] for example in shuffled._split("valid")}
    assert not held & {example[:2] for example in data._split("train")}
    assert "Rare labels, with under 5 training examples: rare, rarer" in data.notes


def test_balance_weighs_a_class_by_the_root_of_its_rarity():
    rows = [[f"text {n}", "a" if n % 5 else "b"] for n in range(50)]
    data = opened("classify", table("a.csv", ["text", "label"], rows), balance=True)
    batch = next(batch for batch in data.training_batches(0) if batch.labels.any())
    assert batch.mask[batch.labels == 1][0] == pytest.approx(2 * batch.mask[batch.labels == 0][0])
    assert (data.valid[0].mask == 1).all()


def test_what_is_left_out_or_cut_is_said():
    rows = [*TICKETS, ["", "billing"], ["no label", ""], ["word " * 40, "Billing"]]
    with pytest.warns(UserWarning) as caught:
        opened("classify", table("a.csv", ["text", "label"], rows), max_length=30)
    said = " ".join(str(one.message) for one in caught)
    for part in ("no text: 1", "no label: 1", "more than params.max_length (30)"):
        assert part in said


def test_the_temperature_undoes_overconfidence_and_never_gives_certainty():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(20_000, 5))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)  # Drawn from their softmax
    assert fitted_temperature(3 * logits, labels) == pytest.approx(3, rel=0.03)
    sure = np.tile([0.0, 5.0], (8, 1))
    assert np.exp(log_softmax(sure / fitted_temperature(sure, np.ones(8, int))))[0, 1] == pytest.approx(
        0.9, abs=1e-3
    )


def test_the_likeliest_sets_of_labels():
    logits = np.array([2.0, -0.3, 0.1, -4.0])
    shares = 1 / (1 + np.exp(-logits))
    sets = {
        ",".join(np.compress(on, list("abcd"))): np.where(on, shares, 1 - shares).prod()
        for on in product([0, 1], repeat=4)
    }
    found = SeveralLabels(list("abcd")).answers(logits, 5)
    assert [answer.text for answer in found] == sorted(sets, key=sets.get, reverse=True)[:5]
    assert [answer.score for answer in found] == pytest.approx([sets[answer.text] for answer in found])
    assert SeveralLabels(list("abcd"), may_be_empty=False).answers(logits - 9, 1)[0].text == "a"


@pytest.mark.eager
def test_the_metrics_are_scikit_learns_on_the_answers_of_predict(run):
    texts, expected = map(list, zip(*TICKETS, ["I forgot my parcel", "new"], strict=True))
    found = run.evaluate("test", data=list(zip(texts, expected, strict=True)), errors="errors.jsonl")
    answers = [best for best, *_ in run.answers(texts)]
    given, sure = (
        [answer.text for answer in answers],
        np.array([answer.details["probability"] for answer in answers]),
    )
    right, bins = np.array(given) == expected, np.digitize(sure, np.linspace(0, 1, 16), right=True)
    assert 0 < right.mean() < 0.99
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(expected, given))
    assert found["macro_f1"] == pytest.approx(metrics.f1_score(expected, given, average="macro"))
    gaps = [(bins == at).mean() * abs(right[bins == at].mean() - sure[bins == at].mean()) for at in set(bins)]
    assert found["calibration_error"] == pytest.approx(sum(gaps), abs=1e-5)
    assert found["baseline_accuracy"] == Counter(expected).most_common(1)[0][1] / len(expected)
    names, scores = (
        sorted(set(expected)),
        metrics.precision_recall_fscore_support(expected, given, zero_division=0),
    )
    np.testing.assert_allclose(
        [list(found["per_class"][name].values()) for name in names], np.transpose(scores)
    )
    matrix = [[found["confusion"][a].get(b, 0) for b in names] for a in names]
    assert matrix == metrics.confusion_matrix(expected, given).tolist()

    mistakes = [json.loads(line) for line in Path("errors.jsonl").read_text().splitlines()]
    assert [one["probability"] for one in mistakes] == pytest.approx(
        sorted(sure[~right], reverse=True), abs=1e-5
    )
    assert all(texts[one["line"] - 1] == one["input"] for one in mistakes)


@pytest.mark.eager
def test_the_stored_temperature_is_the_validation_splits(run):
    loaded = seqyard.load(run.path)
    batch = opened("classify", EXAMPLE_DATA["classify"]).valid[0]
    logits = np.array(loaded.model(batch.features())[0])
    temperature = fitted_temperature(logits, batch.labels)
    found = next(loaded.answers([batch.examples[0].line], nbest=9))
    assert [a.score for a in found] == pytest.approx(
        sorted(np.exp(log_softmax(logits[0] / temperature)))[::-1], abs=1e-3
    )
    assert abs(temperature - 1) > 0.1


@pytest.mark.eager
def test_the_terminal_and_tensorboard_show_the_classes(run):
    shown = cli("evaluate", run.path).stdout
    assert "the commonest class" in shown and "precision  recall" in shown and "[4] return" in shown
    assert {"per_class", "confusion", "confusion_matrix", "baseline_accuracy"} <= {
        tag for _, tag in curves(run.path)
    }
    record = json.loads(cli("predict", run.path, "--json", "--nbest", 2, stdin="I cannot log in\n").stdout)
    assert record["nbest"][0] == {"answer": record["answer"], "probability": record["probability"]}


@pytest.mark.filterwarnings("ignore:line .* are unknown")
@pytest.mark.eager
def test_the_saved_model_reads_text_as_predict_does(run):
    found, answers = served(run, text=HARD), [best for best, *_ in run.answers(HARD)]
    assert found["label"] == [answer.text for answer in answers]
    assert found["probability"][:-1] == pytest.approx([answer.score for answer in answers[:-1]], abs=1e-5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:line .* are unknown")
def test_two_texts_with_several_labels():
    rng, words = np.random.default_rng(0), [f"w{n}" for n in range(40)]
    pairs = {tuple(" ".join(rng.choice(words, 3)) for _ in "ab") for _ in range(300)}
    rows = [
        {"a": a, "b": b, "labels": ["shared"] * bool(set(a.split()) & set(b.split())) + ["w1"] * ("w1" in b)}
        for a, b in sorted(pairs)
    ]
    run = train_until(
        lambda found: found["micro_f1"] > 0.9, "classify", data=rows, overrides={**SMALL, "model.units": 32}
    )
    lines, labels = [f"{row['a']}\t{row['b']}" for row in rows], ["shared", "w1"]
    answers, found = [best for best, *_ in run.answers(lines)], run.evaluate("test", data=rows)
    given, expected = (
        [[name in own for name in labels] for own in side]
        for side in ([answer.details["labels"] for answer in answers], [row["labels"] for row in rows])
    )
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(expected, given))
    for mean in ("micro", "macro"):
        assert found[f"{mean}_f1"] == pytest.approx(metrics.f1_score(expected, given, average=mean))

    exported = served(run, text=[*lines[:40], "W1 é\tw1\tx", "\tw1"])
    again = [best for best, *_ in run.answers([*lines[:40], "W1 é\tw1\tx", "\tw1"])]
    assert exported["label"] == [answer.text for answer in again]
    assert exported["probability"] == pytest.approx([answer.score for answer in again], abs=1e-4)
    run.predict_table(table("in.csv", ["b", "a"], [[row["b"], row["a"]] for row in rows[:9]]), "out.csv")
    written = csv.DictReader(Path("out.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [row["answer"] for row in written] == [answer.text for answer in answers[:9]]
    with pytest.raises(InputError, match="line 1: wanted two texts with a tab"):
        run.predict(["w1 w2"])


def test_a_number_is_answered_in_its_own_units():
    rows = [
        (f"{size} flat {n}", 1000 * price + 0.5)
        for n in range(40)
        for size, price in (("big", 900), ("small", 200))
    ]
    run = train_until(
        lambda found: found["mse"] < found["baseline_mse"] / 5, "classify", data=rows, overrides=SMALL
    )
    texts, prices = zip(*rows, strict=True)
    answers, found = (
        [best.details["value"] for best, *_ in run.answers(texts)],
        run.evaluate("test", data=rows),
    )
    assert found["mse"] == pytest.approx(metrics.mean_squared_error(prices, answers), rel=1e-3)
    assert found["baseline_mse"] == pytest.approx(np.var(prices), rel=1e-2)
    assert float(run.predict(texts[:1])[0]) == pytest.approx(answers[0], abs=1000)


@pytest.mark.eager
def test_a_model_that_does_not_beat_the_baseline_is_warned_of():
    write("noise.tsv", "".join(f"text {n}\t{'a' if n % 9 else 'b'}\n" for n in range(90)))
    with pytest.warns(UserWarning, match="does not beat a trivial baseline.*the commonest class gives"):
        seqyard.train("classify", data="noise.tsv", steps=1, overrides=SMALL, quiet=True)


@pytest.mark.parametrize(
    ("best", "figure", "advice"),
    [
        ("highest", 1.0, "harder"),
        ("lowest", 0.0, "harder"),
        ("highest", 0.0, "more"),
        ("lowest", 1.0, "more"),
    ],
)
def test_more_training_is_not_advised_for_a_model_that_makes_no_mistake(best, figure, advice):
    own = Metric("score", best=best)
    both = MetricSet([own, own.trivially("guessing", own.totals)])
    assert advice in both.baseline_warning({"score": figure, "baseline_score": figure}, "score")
