"""A long text or sentence is read whole, a bounded number of tokens at a time."""

import json
import random
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pytest

import seqyard
from seqyard.kinds.tag.spans import allowed_transitions, legal, spans_in
from seqyard.kinds.tag.windows import OVERLAP, WINDOW, joined, windows
from support import EXAMPLE_DATA, TINY, eagerly, log_softmax, opened, served, write, write_pairs

pytestmark = pytest.mark.filterwarnings("ignore:.*unknown")

STRIDE = WINDOW - OVERLAP
STORED = Path(__file__).parent / "runs" / "format-2"
BERT = Path(__file__).parent / "pretrained" / "bert"
WORDS = EXAMPLE_DATA["classify"].read_text().replace(",", " ").split()[:300]
TRIP = [("fly", "O"), ("from", "O"), ("New", "B-from"), ("York", "I-from"), ("City", "I-from")]


def text_of(count, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=count))


@pytest.mark.parametrize(
    ("model", "formats"), [("one text", []), ("two texts", ["onnx", "savedmodel"]), ("pretrained", ["onnx"])]
)
def test_a_classifier_and_its_exports_give_what_one_pass_over_the_whole_text_gives(model, formats):
    texts = 1 + (model == "two texts")
    rows = [{"a": text_of(5, n), "b": text_of(4, 99 + n), "label": "xyz"[n % 3]} for n in range(40)]
    path = write("rows.jsonl", "\n".join(map(json.dumps, rows)))
    overrides = {"params.source": ["a", "b"][:texts], "params.target": "label", "model.dropout": 0}
    if model == "pretrained":
        overrides |= {"pretrained": str(BERT), "board.show": "nothing"}
    else:
        overrides |= {**TINY, "model.embedding": 8, "model.input_dropout": 0, "model.word_dropout": 0}
    with eagerly():
        run = seqyard.train("classify", data=path, run="run", steps=3, overrides=overrides, quiet=True)
    run.model.temperature.assign(0.2)
    ending = " parcel" * 600  # Unlike the rest, so that a text without it gets other probabilities
    lengths = (3, 3497) if model == "pretrained" else (3, 3496, 3497, 9000)
    lines = ["\t".join([text_of(n, n), text_of(n, -n) + ending * (n > 9)][-texts:]) for n in lengths]

    def in_one_pass(line):
        """In training nothing is done in blocks, and this model has no dropout."""
        words = run.preprocessor.words(line)
        assert len(words) >= len(line.split())
        logits = run.model(dict(run.preprocessor.question([words]).x), training=True)[0]
        return np.exp(log_softmax(np.asarray(logits) / 0.2)).max()

    wanted = pytest.approx(list(map(in_one_pass, lines)), abs=2e-5)
    exports = [seqyard.load(run.export("onnx", format="onnx").path)] if "onnx" in formats else []
    for source in (run, *exports):
        answers = [best for best, *_ in source.answers(lines)]
        assert [answer.details["probability"] for answer in answers] == wanted
        assert "input_cut" not in [notice.code for answer in answers for notice in answer.notices]
    if "savedmodel" in formats:
        assert served(run, text=lines)["probability"] == wanted


@pytest.mark.eager
def test_a_stored_classifier_keeps_its_limit_and_says_so():
    head, run = text_of(600), seqyard.load(STORED / "classifier")
    (one,), (other,) = run.answers([head, head + " parcel" * 600])
    assert one.details == other.details and "input_cut" in [notice.code for notice in other.notices]
    ((whole,),) = seqyard.load(STORED / "classifier", overrides=["params.max_length=null"]).answers(
        [head + " parcel" * 600]
    )
    assert whole.details != one.details


def test_the_words_that_two_texts_share_are_marked():
    rows = [{"a": text_of(9, n), "b": text_of(n, 99 + n), "label": "xy"[n % 2]} for n in range(1, 30)]
    data = opened("classify", write("a.jsonl", "\n".join(map(json.dumps, rows))), source=["a", "b"])
    batch = next(data.training_batches(0))
    for example, roles in zip(batch.examples, batch.x["roles"], strict=True):
        words = [word.lower() for word in data.preprocessor.words(example.line)]
        first, second = words[: words.index("\t")], words[words.index("\t") :]
        wanted = [2 * (word in second) for word in first] + [1 + 2 * (word in first) for word in second]
        assert roles[: len(words)].tolist() == wanted


def test_training_reads_a_long_text_whole_and_a_huge_one_in_passages():
    rows = [(text_of(5, n), "xy"[n % 2]) for n in range(6)]
    write_pairs(Path("train.tsv"), [*rows, ("a " * 19_000, "x"), ("b " * 20_000 + "c " * 19_999 + "d", "y")])
    write_pairs(Path("valid.tsv"), [(text_of(6), "x")])
    data = opened("classify", ["train.tsv", "valid.tsv"], header=False, source=1, target=2)
    batches = list(islice(data.training_batches(0), 3 * data.epoch_steps()))
    assert {batch.inputs.shape[1] for batch in batches if len(batch) == 1} == {19_000, 32_768}
    huge = [data.tokenizers["source"].decode(b.inputs[0]) for b in batches if b.inputs.shape[1] > 19_000]
    assert all(words == sorted(words) and words[-1] == "d" for words in huge)
    assert len({words.count("b") for words in huge}) > 1
    resumed = islice(data.training_batches(0, 2), len(batches) - 2)
    assert all(np.array_equal(a.inputs, b.inputs) for a, b in zip(batches[2:], resumed, strict=True))


def test_a_long_sentence_is_learnt_and_scored_in_parts_that_keep_its_spans():
    def conll(*sentences):
        return "\n\n".join("\n".join(map(" ".join, sentence)) for sentence in sentences)

    files = write("train.conll", conll(TRIP, TRIP * 3800)), write("valid.conll", conll(TRIP[1:], TRIP * 999))
    data = opened("tag", files)
    epoch = list(islice(data.training_batches(0), data.epoch_steps()))
    for batches, most, trips, tokens in ((epoch, 256, 3801, 19_005), (data.valid, WINDOW, 1000, 4999)):
        assert max(batch.inputs.shape[1] for batch in batches) <= most
        assert sum(batch.mask.sum() for batch in batches) == tokens
        spans = [span for batch in batches for example in batch.examples for span in spans_in(example.target)]
        assert [span.end - span.start for span in spans] == [3] * trips


def test_a_stored_tagger_keeps_its_whole_sentences_and_its_hold_out():
    data = seqyard.load(STORED / "tagger").preprocessor
    assert (data.params.part_length, data.window, data.params.group_copies) == (None, 32_768, False)


@pytest.mark.parametrize("length", [1, OVERLAP, WINDOW, WINDOW + 1, STRIDE + WINDOW, STRIDE + WINDOW + 1])
def test_windows_join_to_the_whole_line(length):
    parts = windows(np.arange(length), WINDOW)
    assert max(map(len, parts)) <= WINDOW
    assert joined(parts, np.ones((length, length), bool)).tolist() == list(range(length))


def test_windows_that_disagree_are_joined_legally():
    from seqyard.export.savedmodel.tag import _is_kept

    tags, rng = ["B-a", "B-b", "I-a", "I-b", "O"], random.Random(0)
    allowed = allowed_transitions(tags, "BIO")
    drawn = (rng.choices(tags, [1, 1, 30, 1, 1], k=WINDOW) for _ in range(40))
    paths = np.array([list(map(tags.index, legal(one, "BIO"))) for one in drawn], np.int32)
    found = joined(list(paths), allowed)
    assert legal(written := tuple(tags[at] for at in found), "BIO") == written
    assert paths[_is_kept(paths, np.arange(40) > 0, allowed, WINDOW).numpy()].tolist() == found.tolist()


def test_a_tagger_and_its_exports_agree_on_long_lines_and_read_little_at_once(monkeypatch):
    window, at_once = 2 * OVERLAP + 8, 4 * OVERLAP + 16  # Smaller than usual, to save time
    for module in ("kinds.tag.preprocessor", "export.edge_cases.lines"):
        monkeypatch.setattr(f"seqyard.{module}.WINDOW", window)
    for module in ("kinds.tag.predictor", "export.savedmodel.tag"):
        monkeypatch.setattr(f"seqyard.{module}.TOKENS_AT_ONCE", at_once)
    run = seqyard.load(STORED / "tagger", overrides={"params.part_length": 256})
    words = [*run.preprocessor.tokenizers["source"].tokens[2:], "Ünseen", "猫", "ﬁ", "€"]
    lengths = (3, window, window + 1, 1, 3 * window)
    lines = [" ".join(random.Random(n).choices(words, k=n)) for n in lengths]
    sizes, question = [], run.preprocessor.question
    monkeypatch.setattr(
        run.preprocessor, "question", lambda rows: sizes.append(sum(map(len, rows))) or question(rows)
    )
    answers = run.predict(lines)
    assert max(sizes) <= at_once and sum(sizes) <= sum(lengths) + OVERLAP * (1 + 4)  # Overlaps
    assert tuple(len(answer.split()) for answer in answers) == lengths
    assert len(set(chain.from_iterable(map(str.split, answers)))) > 1
    whole = run.predictor()._predictions(question([lines[2].split()]))[0][0]
    assert answers[2].split() == [run.preprocessor.tags[at] for at in whole]
    assert served(run, text=["", *lines])["tags"] == ["", *answers]
