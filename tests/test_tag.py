"""`tag`: its files, its spans against seqeval's, and its answers."""

import json
from itertools import pairwise, product
from operator import mul
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval import metrics
from seqeval.metrics.sequence_labeling import get_entities

import seqyard
from seqyard import InputError, read_tagged
from seqyard.data.shapes import Shapes
from seqyard.kinds.tag.spans import allowed_transitions, completed, legal, scheme_of, spans_in
from seqyard.kinds.tag.windows import WINDOW
from seqyard.models.layers.words import WordEmbedding
from seqyard.runs.settings import open_data, resolve_settings
from seqyard.text.vocabulary import UNKNOWN_ID
from seqyard.training.plan import planned
from support import EXAMPLE_DATA, ROOT, TINY, eagerly, opened, served, write

SENTENCES = [
    (["#", "New", "York", "#tbt"], ["O", "B-loc", "I-loc", "O"]),
    (['"', "it's", "1"], ["O", "O", "B-n"]),
]
SCHEMES = {
    "BIO": "B-a I-a I-a B-a O B-b",
    "IOB1": "I-a I-a I-a B-a O I-b",
    "BIOES": "B-a I-a E-a S-a O S-b",
    "BILOU": "B-a I-a L-a U-a O U-b",
    "BMES": "B-a M-a E-a S-a O S-b",
    "IOE": "I-a I-a E-a E-a O E-b",
}


def by_token(line, head="", end="\n"):
    """`line` is a format of the sentence's number `s`, the token's number `n`, its `word` and its `tag`."""
    blocks = (
        "".join(
            line.format(
                s=s, first=f"Sentence: {s}" * (n == 1), n=n, word=word, cell=word.replace('"', '""'), tag=tag
            )
            + "\n"
            for n, (word, tag) in enumerate(zip(*sentence, strict=True), 1)
        )
        for s, sentence in enumerate(SENTENCES)
    )
    return head + end.join(blocks)


def quoted(value):
    return '"' + str(value).replace('"', '""') + '"'


FILES = {
    "tabs.conll": by_token("{word}\t{tag}", end="\t\n\n"),
    "spaces.txt": by_token("{word} {tag}", "\ufeff").replace("\n", "\r\n"),
    "eng.train": by_token("{word} NN B-NP {tag}", "-DOCSTART- -X- -X- O\n\n"),
    "tag-first.bio": by_token("{tag}\t{word}"),
    "numbered.iob2": by_token("{n}\t{word}\t{tag}\t-\t-", "# sent_id = 1\n# a remark\n"),
    "header.tsv": by_token("{word}\t{tag}", "token\tlabel\n"),
    "ids.tsv": by_token("{s}\t{word}\t{tag}", "sentence_id\twords\tlabels\n", end=""),
    "first-row-ids.csv": by_token('{first},"{cell}",NN,{tag}', "Sentence #,Word,POS,Tag\n", end=""),
    "blank-rows.csv": by_token('"{cell}",{tag}', "word,tag\n", end=",\n"),
    "lists.jsonl": "".join(json.dumps({"id": 1, "tokens": a, "ner_tags": b}) + "\n" for a, b in SENTENCES),
    "sentences.tsv": "".join(f"{' '.join(a)}\t{' '.join(b)}\n" for a, b in SENTENCES),
    "pandas.csv": "tokens,tags\n" + "".join(f"{quoted(a)},{quoted(b)}\n" for a, b in SENTENCES),
    "numpy.csv": "tokens,tags\n"
    + "".join(f"{quoted(np.array(a))},{quoted(np.array(b))}\n" for a, b in SENTENCES),
}


@pytest.mark.parametrize("name", FILES)
def test_each_layout_gives_the_same_sentences(name):
    Path(name).write_bytes(FILES[name].encode())
    assert list(read_tagged(name)) == SENTENCES


def test_conllu_has_comments_multiword_tokens_and_empty_nodes():
    rows = [
        "1-2 del _ _ _",
        "1 de de ADP s",
        "2 el el DET d",
        "2.1 va ir VERB v",
        "3 # # SYM f",
        "4 1~000 _ NUM z",
    ]
    lines = (f"{row} _ _ _ _ _".replace(" ", "\t").replace("~", " ") for row in rows)
    path = write("a.conllu", "# newdoc\n# text = del # 1 000\n" + "\n".join(lines))
    assert list(read_tagged(path)) == [(["de", "el", "#", "1 000"], ["ADP", "DET", "SYM", "NUM"])]
    assert next(read_tagged(path, target="XPOS"))[1] == next(read_tagged(path, target=5))[1] == list("sdfz")
    with pytest.raises(InputError, match="column 6 holds no tags"):
        list(read_tagged(path, target="feats"))


@pytest.mark.parametrize(
    ("name", "text", "params", "message"),
    [
        ("a.conll", "a O\nb O\nc O\nd\n", {}, r"a\.conll, line 4: wanted 2 columns"),
        ("a.txt", "a\nb\n", {}, "found one column"),
        ("a.conll", "a O\n", {"target": "ner"}, r"params\.target is 'ner', and the columns are 1 to 2"),
        ("a.csv", "tokens,tags\na b,O B-x\na b c,O O\n", {}, r"a\.csv, line 3: found 3 tokens and 2 tags"),
        ("a.jsonl", '{"tokens": ["a"], "tags": [2]}', {"tag_names": ["O", "B"]}, "names 0 to 1"),
        ("a.conll", "a N\n\nb V\n", {"scheme": "BIO"}, "has no such tags as 'N', 'V'"),
    ],
)
def test_a_faulty_file_is_named(name, text, params, message):
    with pytest.raises(InputError, match=message):
        opened("tag", write(name, text), **params)


def test_numbered_tags_can_be_named_and_a_stray_inside_tag_is_rewritten():
    rows = [{"tokens": [f"{n}", "New York", "x"], "tags": [0, 1 if n else 2, 2]} for n in range(9)]
    data = opened(
        "tag", write("a.json", json.dumps(rows)), tag_names=["O", "B-a", "I-a"], valid_fraction=0.01
    )
    batch = next(data.training_batches(0))
    assert (data.preprocessor.scheme, data.preprocessor.tags) == ("BIO", ["B-a", "I-a", "O"]) and (
        batch.labels == [2, 0, 1]
    ).all()
    assert ("0 New_York x", ("O", "I-a", "I-a")) in [example[:2] for example in batch.examples]


@given(
    st.lists(
        st.sampled_from(["O", *(letter + name for letter in "BIES" for name in ("-a", "-b-c", ""))]),
        max_size=9,
    )
)
def test_any_tags_mark_the_spans_that_seqeval_reads(tags):
    assert [(span.label, span.start, span.end - 1) for span in spans_in(tags)] == get_entities(tags)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_scheme_is_told_written_and_enforced(scheme):
    tags = SCHEMES[scheme].split()
    assert scheme_of([tags]) == scheme and list(legal(SCHEMES["BIO"].split(), scheme)) == tags
    names = sorted(completed(tags, scheme))
    allowed = allowed_transitions(names, scheme)
    for ids in product(range(len(names)), repeat=3):
        sentence = tuple(names[at] for at in ids)
        assert all(allowed[pair] for pair in pairwise([-1, *ids, -1])) == (
            legal(sentence, scheme) == sentence
        )
    assert scheme_of([["NOUN", "O", "B"]]) is None


@pytest.fixture(
    scope="module",
    params=[
        "BIO",
        pytest.param("IOB1", marks=pytest.mark.slow),
        pytest.param("BIOES", marks=pytest.mark.slow),
    ],
)
def trained(request, tmp_path_factory):
    """Trained so briefly that only the constraints keep its answers legal."""
    rows = [(tokens, list(legal(tags, request.param))) for tokens, tags in read_tagged(EXAMPLE_DATA["tag"])]
    overrides = {**TINY, "model.embedding": 16, "optimizer.learning_rate": 0.03}
    folder = tmp_path_factory.mktemp("tag")
    with eagerly():
        run = seqyard.train("tag", data=rows, run=folder / "run", steps=14, overrides=overrides, quiet=True)
    return run, rows, request.param


@pytest.mark.eager
def test_the_metrics_are_seqevals_on_the_answers_of_predict(trained):
    run, rows, _ = trained
    rows = [*rows, (["to", "Oslo", "twice"], ["O", "I-to", "B-new"])]
    found, expected = run.evaluate("test", data=rows), [tags for _, tags in rows]
    answers = [best for best, *_ in run.answers([" ".join(tokens) for tokens, _ in rows])]
    given = [answer.text.split() for answer in answers]
    assert 0 < found["span_f1"] < 0.99
    for name in ("f1", "precision", "recall"):
        assert found[f"span_{name}"] == pytest.approx(getattr(metrics, f"{name}_score")(expected, given))
    assert found["token_accuracy"] == pytest.approx(metrics.accuracy_score(expected, given))
    report = metrics.classification_report(expected, given, output_dict=True, zero_division=0)
    for name, scores in found["per_class"].items():
        assert list(scores.values()) == pytest.approx(list(report[name].values()))
    for answer, tags, (tokens, _) in zip(answers, given, rows, strict=True):
        spans = [(name, a, b + 1, " ".join(tokens[a : b + 1])) for name, a, b in get_entities(tags)]
        assert [tuple(span.values())[:4] for span in answer.details["spans"]] == spans


@pytest.mark.eager
def test_a_word_outside_the_vocabulary_has_a_vector_of_its_own():
    shapes = Shapes(None, 9, 1, 3, more={"pieces": 30_000, "hashed_words": 101})
    ids = np.array([[5, UNKNOWN_ID, UNKNOWN_ID, UNKNOWN_ID]], np.int32)
    pieces = np.random.default_rng(0).integers(2, 30_000, (1, 4, 11), np.int32)
    pieces[0, 3, :10] = pieces[0, 1, :10]  # The same word in other capitals: only its shape differs.
    layer = WordEmbedding(shapes, 1, 0.5)
    before = layer(ids, pieces)
    layer.hashed.embeddings.assign(np.arange(1, 102)[:, None])
    known, name, other, capitals = np.rint(layer(ids, pieces) - before)[0, :, 0]
    # Stored weights depend on these multipliers.
    multipliers = 1, 211, 443, 677, 911, 1151, 1381, 1613, 1847, 2083
    rows = [sum(map(mul, word, multipliers)) % 101 for word in pieces[0].tolist()]
    assert (known, name, other, capitals) == (0, rows[1] + 1, rows[2] + 1, name) and name != other


@pytest.mark.parametrize(
    ("params", "hashes"), [({}, True), ({"scheme": "none"}, False), ({"hash_words": False}, False)]
)
def test_only_a_tagger_of_spans_hashes_words(params, hashes):
    assert ("hashed_words" in opened("tag", EXAMPLE_DATA["tag"], **params).shapes.more) == hashes


@pytest.mark.parametrize(
    ("spans", "overrides", "kept"),
    [
        (199, {}, "latest"),
        (200, {}, "best"),
        (199, {"params.scheme": "none"}, "best"),
        (199, {"training.best_metric": "loss"}, "best"),
        (199, {"training.keep": "best"}, "best"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(are unknown|in training too)")
def test_a_few_spans_do_not_choose_a_checkpoint(spans, overrides, kept):
    files = write("train.conll", "to O\nOslo B-to\n\n" * 3), write("dev.conll", "Oslo B-to\n\n" * spans)
    settings, opened_data = open_data("tag", None, list(files), overrides, ())
    data = opened_data()
    assert planned(settings, data, data.prepare()[1]).keep == kept


def test_a_stored_tagger_and_its_config_keep_their_rules():
    folder = ROOT / "tests/runs/format-2/tagger"
    for settings in seqyard.load(folder).settings, resolve_settings(folder / "config.yaml", {}, {})[1]:
        assert (settings.training.keep, settings.params["hash_words"]) == ("best", False)


def test_the_baseline_is_each_words_commonest_tag():
    write("train.conll", "a N\nb V\nb V\nb N\n\nc N\nc N\n")
    with pytest.warns(UserWarning, match="words are unknown"):
        data = opened("tag", ["train.conll", write("dev.conll", "a N\nb N\nd V\n")])
    assert data.preprocessor.scheme is None and data.preprocessor.commonest_tags("a b d") == ["N", "V", "N"]


def random_lines():
    words = ["York", "to", "New", "Monday", "Ünseen", "猫", "ﬁ", "¨", "from", "Aires"]
    return [" ".join(np.random.default_rng(n).choice(words, n)) for n in (1, 2, 3, 7, 50, 2 * WINDOW)]


@pytest.mark.filterwarnings("ignore:line .* are unknown")
def test_a_sentence_of_any_length_gets_a_legal_tag_for_each_token(trained):
    run, _, scheme = trained
    lines = random_lines()
    for line, tags in zip(lines, map(str.split, run.predict(lines)), strict=True):
        assert len(tags) == len(line.split()) and legal(tags, scheme) == tuple(tags)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:line .* are unknown")
def test_the_saved_model_keeps_each_schemes_rules(trained):
    run, lines = trained[0], random_lines()
    assert served(run, text=[*lines, ""])["tags"] == [*run.predict(lines), ""]


@pytest.mark.eager
@pytest.mark.filterwarnings("ignore:.*(baseline|unknown|this one token)")
def test_a_table_of_single_tokens_gets_a_notice_in_each_row():
    sentences = list(read_tagged(EXAMPLE_DATA["tag"]))[:20]
    rows = (f"{n},{word},{tag}\n" for n, one in enumerate(sentences) for word, tag in zip(*one, strict=True))
    path = write("tokens.csv", "sentence_id,word,tag\n" + "".join(rows))
    run = seqyard.load(seqyard.train("tag", data=path, steps=1, overrides=TINY, quiet=True).path)
    run.predict_table(write("new.csv", "word\nfly\nfly to\n"), "out.jsonl")
    token, sentence = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert "join them into sentences" in token["notices"] and not sentence.get("notices")
