"""`tag` on text as people write it: tokens, offsets, probabilities, and the same from every export."""
# ruff: noqa: RUF001

import json
import random
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqyard
from seqyard import InputError
from seqyard.kinds.tag.answers import answer_without_spans, word_tags
from seqyard.kinds.tag.probabilities import Scores, fitted_temperature, span_probabilities
from seqyard.kinds.tag.spans import LETTERS, Span, completed, legal, rules_of, spans_in
from seqyard.kinds.tag.splitting import Splitting
from support import opened, served

TESTS = Path(__file__).parent


def of_tokens(text, reads_every_word=False):
    return Splitting.of_tokens(Counter(text.split()), (), reads_every_word)


SPLITTINGS = {
    "commands": of_tokens("will it rain in ohio st. louis i'd r&b"),
    "news": of_tokens(
        "The U.S. Mr. H&M do n't it 's l' , . ( ) ? $ $ $ % ... 7:30 C++ a-b c-d e-f #a #b #c @a Yahoo!"
    ),
    "whole": of_tokens("I don't can't it's 7 : 30", reads_every_word=True),
    "hyphens": of_tokens("e-mail co-op re-do" + " -" * 40),
    "capitals": of_tokens("RAIN IN OHIO"),
    "letters": of_tokens("我 住 在 北 京 1 4 号 ，"),
    "words": of_tokens("我 住 在 北京 北京市 市长 。 iPhone ไป เชียงใหม่ コーヒー"),
    "text": Splitting.of_texts(["It’s H&M, (5%)."]),
}
SPLITS = [
    ("commands", "Will it rain in Ohio, tomorrow?", "will it rain in ohio tomorrow"),
    ("commands", "“St. Louis” — I’d (R&B)… 🙂 at 7:30, for €5", "st. louis i'd r&b at 7:30 for € 5"),
    ("commands", "Ohio's rain,snow ?!", "ohio s rain snow"),
    ("news", "(U.S.), the U.K. and Mr. Li.", "( U.S. ) , the U.K. and Mr. Li ."),
    ("news", "Don't, it's H&M's C++... l'eau", "Do n't , it 's H&M 's C++ ... l' eau"),
    (
        "news",
        "#new x-ray $1,000.50, 9:45? 5% Yahoo!, Oslo!",
        "#new x-ray $ 1,000.50 , 9:45 ? 5 % Yahoo! , Oslo",
    ),
    ("news", "(https://a.org/b?c=d), me@a.org.", "( https://a.org/b?c=d ) , me@a.org ."),
    ("whole", "I don't, won't — at 8:15", "I don't won't — at 8 : 15"),
    ("hyphens", "An Oslo-based e-mail", "an oslo - based e-mail"),
    ("capitals", "rain in Ohio", "RAIN IN OHIO"),
    ("letters", "我住在北京, 14号！", "我 住 在 北 京 , 1 4 号"),
    ("words", "我住在北京市。买iPhone和コーヒー", "我 住 在 北京市 。 买 iPhone 和 コーヒー"),
    ("words", "我 住 在 上海 。", "我 住 在 上海 。"),
    ("words", "ไปเชียงใหม่ นี้", "ไป เชียงใหม่ นี้"),
    ("words", "ไปเชียงใหม่ที่", "ไป เชียงใหม่ ที่"),
    (
        "text",
        "H&M’s 500mg,\r\nCafe\u0301 서울에 می\u200cرود! हिन्दी",
        "H & M ’ s 500 mg , Café 서 울 에 می\u200cرود हिन्दी",
    ),
]
ODD = [*"aZé7 \t\u00a0.,'’-#$&:北京ー้\u0301\u200d🙂，İ", "n't", "U.S.", "www.", "我 住"]


@pytest.mark.parametrize(("name", "line", "tokens"), SPLITS)
def test_a_text_is_split_as_the_training_data_was(name, line, tokens):
    assert [token.text for token in SPLITTINGS[name].tokens(line)] == tokens.split()


@given(st.sampled_from(list(SPLITTINGS)), st.lists(st.sampled_from(ODD), max_size=12).map("".join))
def test_tokens_hold_every_letter_once_and_know_their_words(name, line):
    tokens = SPLITTINGS[name].tokens(line)
    places = [at for token in tokens for at in range(token.start, token.end)]
    assert places == sorted(set(places)) and not any(line[at].isspace() for at in places)
    assert set(places) >= {at for at, character in enumerate(line) if character.isalnum()}
    assert [token.word for token in tokens] == [len(line[: token.end].split()) - 1 for token in tokens]


@pytest.mark.filterwarnings("ignore:.* are unknown")
def test_a_token_that_one_sentence_has_is_not_stored():
    rows = [([f"w{n}", "R&B", "secret-7731" if n == 3 else "x"], ["O", "B-a", "O"]) for n in range(30)]
    Path("a.jsonl").write_text("".join(json.dumps({"tokens": a, "tags": b}) + "\n" for a, b in rows))
    assert opened("tag", "a.jsonl").fitted["splitting"]["known"] == ["r&b"]


@pytest.mark.parametrize("name", SPLITTINGS)
def test_a_graph_splits_alike(name):
    tf = pytest.importorskip("tensorflow")
    from seqyard.export.savedmodel.tag_text import TagText

    data, rng = seqyard.load(TESTS / "runs/format-2/tagger").preprocessor, random.Random(0)
    data.splitting = SPLITTINGS[name]
    lines = ["", *(line for _, line, _ in SPLITS), *("".join(rng.choices(ODD, k=9)) for _ in range(200))]
    found, wanted = TagText(data).tokens(tf.constant(lines)), list(map(data.splitting.tokens, lines))
    assert list(zip(found.starts.numpy(), found.ends.numpy(), strict=True)) == [
        (token.start, token.end) for tokens in wanted for token in tokens
    ]
    texts = [data.splitting._as_read(text.decode()) for text in found.texts.numpy()]
    assert texts == [token.text for tokens in wanted for token in tokens]


@pytest.mark.parametrize("scheme", LETTERS)
def test_a_spans_probability_is_the_share_of_the_paths_that_have_it(scheme):
    names = sorted(completed(["O", *legal(["B-a", "B-a", "B-b"], scheme)], scheme))
    rng, size = np.random.default_rng(0), len(names)
    emissions, transitions = rng.normal(0, 3, (4, size)), rng.normal(0, 2, (size + 1, size + 1))
    for steps in (1, 3):
        shares, paths = Counter(), {}
        for ids in product(range(size), repeat=steps):
            if legal(tags := tuple(names[at] for at in ids), scheme) == tags:
                score = emissions[range(steps), ids].sum() + transitions[[-1, *ids], [*ids, -1]].sum()
                shares.update(dict.fromkeys(["all", *spans_in(tags)], np.exp(score / 1.7)))
                paths[(*ids, *[-1] * (4 - steps))] = spans_in(tags)
        scores = Scores(
            np.array(list(paths)), emissions[None].repeat(len(paths), 0), [[1.7]], transitions[None, None]
        )
        found = span_probabilities(scores, rules_of(names, scheme))
        for row, spans in zip(found, paths.values(), strict=True):
            assert [row[span.end - 1] for span in spans] == pytest.approx(
                [shares[s] / shares["all"] for s in spans]
            )


@pytest.mark.parametrize("temperature", [0.7, 1, 4])
def test_the_temperature_that_made_the_data_is_found(temperature):
    rng = np.random.default_rng(0)
    logits = rng.uniform(0, 4 * temperature, 20_000)

    def probabilities(divisor):
        return 1 / (1 + np.exp(-logits / divisor))

    is_right = rng.random(len(logits)) < probabilities(temperature)
    assert fitted_temperature(probabilities, is_right) == pytest.approx(temperature, rel=0.07)


QUESTION = "  Fly from (New  York), to “Oslo”\r\ntomorrow?"


def pointed_at(line, spans):
    assert all(span["text"] == line[span["start_char"] : span["end_char"]] for span in spans)
    return [(span["label"], span["text"], span["start"], span["end"]) for span in spans]


@pytest.mark.parametrize("stored", ["runs/format-2/tagger", "exports/format-2/tagger"])
def test_an_earlier_model_that_never_saw_punctuation_passes_over_it(stored):
    run = seqyard.load(TESTS / stored)
    lines = [QUESTION, "Fly from New York to Oslo tomorrow", "?! …"]
    raw, clean, marks = (best for (best,) in run.answers(lines))
    assert (raw.text, marks.text) == (clean.text, "O O")
    assert pointed_at(QUESTION, raw.details["spans"])[:2] == [
        ("from", "New  York", 2, 4),
        ("to", "Oslo", 5, 6),
    ]
    if stored.startswith("exports"):
        with pytest.raises(InputError, match="Export it again"):
            list(run.answers(lines, min_probability=0.5))


def require_same_spans(run, lines, found):
    """`found` is from a SavedModel."""
    answers = [best for (best,) in run.answers(lines)]
    assert found["tags"] == [answer.text for answer in answers]
    spans = [span for answer in answers for span in (answer.details or {}).get("spans", [])]
    is_span = np.array(found["span_label"]) != ""
    assert len(spans) > 5
    for name in ("label", "start", "end", "start_char", "end_char", "probability"):
        own = np.ravel(found[f"span_{name}"])[is_span].tolist()
        assert own == pytest.approx([span[name] for span in spans], abs=1e-4)


STORED = TESTS / "runs/format-3/spans"
LINES = [QUESTION, "", "?! 🙂", "Oslo/Lima,today", "🙂 From Cafe\u0301 to St. Louis, next Monday."]


def test_a_run_of_raw_text_and_its_stored_export_point_at_the_spans():
    run, export = seqyard.load(STORED), seqyard.load(TESTS / "spans-export")
    ours, theirs = (
        [(best.details or {}).get("spans", []) for (best,) in one.answers(LINES)] for one in (run, export)
    )
    assert pointed_at(QUESTION, ours[0]) == [
        ("from", "New  York", 2, 4),
        ("to", "Oslo", 5, 6),
        ("travel date", "tomorrow", 6, 7),
    ]
    assert pointed_at(LINES[-1], ours[-1])[-2:] == [
        ("to", "St. Louis", 4, 6),
        ("travel date", "next Monday", 6, 8),
    ]
    assert theirs == [[pytest.approx(span, abs=1e-4) for span in spans] for spans in ours]


def test_a_minimum_probability_leaves_out_the_less_likely_spans():
    export = seqyard.load(TESTS / "spans-export")
    ((every,),) = export.answers([QUESTION])
    least, middle, _ = sorted(every.details["spans"], key=lambda span: span["probability"])
    ((sure,),) = export.answers([QUESTION], min_probability=middle["probability"])
    tags = every.text.split()
    tags[least["start"] : least["end"]] = "O" * (least["end"] - least["start"])
    assert sure.text.split() == tags and sure.details["spans"] == [
        s for s in every.details["spans"] if s != least
    ]


def test_offsets_count_from_the_start_of_a_tables_cell():
    Path("new.jsonl").write_text(json.dumps({"id": 1, "text": QUESTION}))
    seqyard.load(TESTS / "spans-export").predict_table("new.jsonl", "out.jsonl")
    assert len(pointed_at(QUESTION, json.loads(Path("out.jsonl").read_text())["spans"])) == 3


@pytest.mark.eager
def test_calibration_gives_the_validation_spans_their_likeliest_probabilities():
    run = seqyard.load(STORED)
    rows = [json.loads(line) for line in (STORED / "data/train.jsonl").read_text("utf-8").splitlines()[:12]]
    for row in rows[::3]:  # The model cannot know these.
        row["label"] = []
    Path("new.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def loss(temperature):
        run.model.temperature.assign(temperature)
        answers = zip(rows, run.answers([row["text"] for row in rows]), strict=True)
        found = [
            (bool(row["label"]), s["probability"]) for row, (best,) in answers for s in best.details["spans"]
        ]
        return -np.mean([np.log(p if is_right else 1 - p) for is_right, p in found])

    data = run.task.kind.dataset(run.preprocessor, run.settings.training, {"test": ["new.jsonl"]})
    run.predictor().calibrate(data.evaluation_batches("test"))
    fitted = float(run.model.temperature)
    assert loss(fitted) < min(loss(fitted / 1.4), loss(fitted * 1.4))


def test_a_word_has_the_tag_of_its_first_span_or_of_its_first_token_with_letters():
    spans = [Span("-a", 0, 1), Span("-b", 0, 1), Span("-c", 0, 3), Span("-c", 4, 5)]
    assert word_tags(spans, 5, "BIOES") == "S-a B-c E-c O S-c"
    answer = answer_without_spans("(it's) .", SPLITTINGS["news"].tokens("(it's) ."), list("PNVPE"))
    assert answer.text == "N E"
    assert answer.details["tokens"][2] == {"label": "V", "text": "'s", "start_char": 3, "end_char": 5}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:line .* are unknown")
def test_a_saved_model_gives_the_runs_spans():
    run, lines = seqyard.load(STORED), [*LINES, *(line for _, line, _ in SPLITS), " ".join([QUESTION] * 200)]
    require_same_spans(run, lines, served(run, text=lines))
