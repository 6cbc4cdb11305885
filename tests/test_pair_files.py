"""Reading pairs from files, and turning them into batches."""

import json
import unicodedata
from itertools import islice
from pathlib import Path

import pytest

from seqyard import InputError, read_pairs
from support import reversals, task_data, write, write_pairs

PAIRS = [("nan", "null"), ('"a", b', "é; <unk>"), ("007", "x\u2028y\x85\xa0z")]
TSV = "".join(f"{source}\t{target}\n" for source, target in PAIRS)
CSV = 'nan,null\n"""a"", b",é; <unk>\n007,x\u2028y\x85\xa0z\n'


def lines(make):
    return "".join(json.dumps(make(*pair), ensure_ascii=False) + "\n" for pair in PAIRS)


def saved(name, text):
    Path(name).write_bytes(text.encode())
    return name


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("a.tsv", TSV, {}),
        ("a.txt", "\ufeff\n" + TSV.replace("\n", "\t\r\n\t\r\n").rstrip("\r\n"), {}),
        ("a.tsv", "Word\tIPA\n" + TSV, {}),
        ("a.tsv", "français\tanglais\n" + TSV, {"header": True}),
        ("a.tsv", "".join(f"{t}\t9\t{s}\n" for s, t in PAIRS), {"source": 3, "target": 1}),
        ("a.tsv", "id\ttarget\tsource\n" + "".join(f"9\t{t}\t{s}\n" for s, t in PAIRS), {}),
        ("a.tsv", "source\ttarget\n" + "".join(f"{t}\t{s}\n" for s, t in PAIRS), {"source": "target"}),
        ("a.txt", TSV.replace("\t", " ||| "), {"separator": " ||| "}),
        ("a.CSV", CSV, {}),
        ("a.csv", "De,En\r\n" + CSV.replace("\n", "\r\n"), {"source": "de", "target": "en"}),
        ("a.csv", 'nan;null\n"""a"", b";"é; <unk>"\n007;x\u2028y\x85\xa0z\n', {}),
        ("a.jsonl", lines(lambda s, t: {"output": t, "id": 1, "input": s}), {}),
        ("a.jsonl", lines(lambda s, t: {"fr": s, "en": t}) + "\n", {}),
        ("a.jsonl", lines(lambda s, t: [s, t]), {}),
        (
            "a.jsonl",
            lines(lambda s, t: {"id": 1, "t": {"en": t, "de": s}}),
            {"source": "t.de", "target": "t.en"},
        ),
    ],
)
def test_each_kind_of_table_gives_the_same_pairs(name, text, options):
    assert list(read_pairs([saved(name, text)], **options)) == PAIRS


def test_a_tsv_with_every_cell_quoted_is_pointed_out():
    with pytest.warns(UserWarning, match="name the file .csv"):
        assert list(read_pairs([saved("a.tsv", '"a"\t"b"')])) == [('"a"', '"b"')]
    assert list(read_pairs([saved("a.csv", '"a"\t"b"')])) == [("a", "b")]


def test_json_numbers_and_quoted_line_ends_stay_as_written():
    assert list(read_pairs([saved("a.jsonl", '{"q": 1.50, "a": 10}')])) == [("1.50", "10")]
    assert list(read_pairs([saved("a.csv", '"a\r\nb",c\r\n')])) == [("a\nb", "c")]


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("a.tsv", TSV + "\nlonely\n", {}, "a.tsv, line 5: found 1 column, and line 1 has 2"),
        ("a.tsv", TSV + "a\tb\tc\n", {}, "line 4: found 3 columns"),
        ("a.tsv", "My words\n" + TSV, {}, "line 1: found 1 column.*title"),
        ("a.csv", "My words,\n" + CSV, {}, "line 1: only one cell is filled.*title"),
        ("a.tsv", TSV.replace("\n", "\r"), {}, "a.tsv, line 1: its lines end with a bare carriage return"),
        ("a.tsv", "a\tb\tc\n", {}, "there are 3 columns.*params.source=1"),
        ("a.tsv", TSV, {"source": 3}, "params.source is 3, and the columns are 1 to 2"),
        ("a.csv", "word,ipa\n", {"target": "ipaa"}, "Did you mean 'ipa'"),
        ("a.csv", 'a,b\n"c,d\ne,f\n', {}, "a.csv, line 2: not valid CSV"),
        (
            "a.jsonl",
            '{"a": "b", "c": "d"}\n{"a": "b"}',
            {},
            "line 2: wanted text under 'c'; found no such key",
        ),
        ("a.jsonl", '{"a": "b", "c": null}', {}, "line 1: wanted text under 'c'; found null"),
        ("a.json", "[\n", {}, "line 1: wanted one JSON object a line"),
    ],
)
def test_a_faulty_table_is_named_by_its_line(name, text, options, message):
    with pytest.raises(InputError, match=message):
        list(read_pairs([saved(name, text)], **options))


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["train.en", "train.de"], {"source": "en"}),
        (["train.en", "train.de"], {"target": "DE"}),
        (["train.de-en.en", "train.de-en.de", "train.fr"], {"source": "en", "target": "de"}),
        (["src-train.txt", "a-tgt-train.txt"], {}),
    ],
)
def test_parallel_files_by_a_word_in_their_names(names, options):
    for name, text in zip(names, ["a\u2028b\n\nc\rd\n\n", "1\n\n2", "x"], strict=False):
        saved(name, text)
    assert list(read_pairs(sorted(names), **options)) == [("a\u2028b", "1"), ("", ""), ("c\rd", "2")]


def test_parallel_files_say_which_way_they_were_taken():
    with pytest.warns(UserWarning, match=r"taking \.de as the source.*params\.source=en"):
        assert list(read_pairs([saved("t.en", "dog"), saved("t.de", "Hund")])) == [("Hund", "dog")]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["t.src", "t.tgt"], r"t\.src has 3 lines and t\.tgt has 2, so line 3"),
        (["train.csv", "train.tsv"], r"2 candidates for one split: train\.csv, train\.tsv"),
        (["train1.txt", "train2.txt"], "2 candidates"),
    ],
)
def test_files_that_are_not_parallel(names, message):
    with pytest.raises(InputError, match=message):
        list(read_pairs([saved(names[0], "a\nb\nc\n"), saved(names[1], "a\nb\n")]))


def prepared(pairs, overrides=(), valid=None):
    files = [write_pairs("pairs.tsv", pairs), *([write_pairs("dev.tsv", valid)] if valid else [])]
    data = task_data("pairs", overrides, files)
    return data, [pair for batch in data.prepare()[1] for pair in batch.pairs]


def one_epoch(data, seed=0, epoch=0):
    steps = data.epoch_steps()
    return list(islice(data.training_batches(seed), epoch * steps, (epoch + 1) * steps))


def test_one_file_is_split_by_source_whatever_its_order():
    pairs = [(source, target + tail) for source, target in reversals(1000) for tail in ("", " A")]
    data, valid = prepared(pairs)
    train = [pair for batch in one_epoch(data) for pair in batch.pairs]
    assert sorted(train + valid) == sorted(pairs)
    assert len(valid) == pytest.approx(200, rel=0.25)
    assert not {source for source, _ in train} & {source for source, _ in valid}
    assert sorted(prepared(pairs[::-1])[1]) == sorted(valid)
    assert len(prepared([("a", "b"), ("c", "d")])[1]) == 1


def test_batches_follow_seed_and_step_and_spell_their_pairs():
    data, _ = prepared(reversals(600), {"training.batch_size": 16, "training.batch_tokens": 64})

    def order(**options):
        return [batch.pairs for batch in one_epoch(data, **options)]

    assert order() == order()
    assert order(seed=1) != order() != order(epoch=1)
    source, target = (data.tokenizers[side].vocabulary for side in ("source", "target"))
    for batch in one_epoch(data):
        assert max(batch.inputs.size, batch.labels.size) <= 64
        for row, pair in enumerate(batch.pairs):
            assert source.decode(batch.inputs[row, : batch.seq_length[row]]) == [*pair[0], "<eos>"]
            assert target.decode(batch.labels[row][batch.mask[row] > 0]) == [*pair[1].split(), "<eos>"]


def test_under_xla_batches_come_in_few_shapes_and_added_rows_are_not_scored():
    pairs = reversals(500, longest=30)
    data, valid = prepared(pairs, {"training.jit": True, "training.batch_tokens": 256})
    batches = one_epoch(data)
    assert {batch.inputs.shape for batch in batches} == {(32, 8), (16, 16), (8, 32)}
    assert sum(batch.mask.sum() for batch in batches) == sum(len(s) + 1 for s, _ in set(pairs) - set(valid))


def test_unknown_targets_point_at_their_first_place_in_the_source():
    words = {"params.source_unit": "word", "params.target_unit": "word"}
    data, _ = prepared([("a b", "b")], words, valid=[("a new b new", "new other b")])
    [batch] = data.evaluation_batches("valid")
    assert batch.inputs.tolist() == [[2, 1, 3, 1, 0]]
    assert batch.copy_ids.tolist() == [[3, 4, 2, 4, 0]]
    assert batch.labels[..., 0].tolist() == [[4, 1, 2, 0]]
    assert data.text_of([4, 2], "a new b new") == "new b"


def test_delimiters_and_decomposed_text():
    pairs = [("한국", "h|a n|é"), ("국", "k")]
    decomposed = [tuple(unicodedata.normalize("NFD", text) for text in pair) for pair in pairs]
    data, valid = prepared(decomposed, {"params.target_delimiter": "|", "params.normalization": "NFD"}, pairs)
    assert sorted(valid) == sorted(pairs)
    assert len(data.tokenizers["source"].vocabulary) == 2 + 6
    assert data.text_of(data.tokenizers["target"].vocabulary.encode(["a n", "e\u0301"]), "") == "a n|é"


def test_what_is_left_out_is_counted():
    pairs = [("abcd", "x"), ("", "x"), ("a", ""), ("b", "y"), ("", "")]
    with pytest.warns(UserWarning) as caught:
        prepared(pairs, {"params.max_length": 3}, valid=[("a", "y")])
    messages = " ".join(str(warning.message) for warning in caught)
    for part in ("empty source: 1.", "empty target, which are kept: 1.", "1 of 3 training pairs are longer"):
        assert part in messages


@pytest.mark.parametrize(
    ("pairs", "valid", "message"),
    [
        ([], None, r"the train split \(.*pairs\.tsv\) has no pairs"),
        ([("a", "b")], None, "only one source"),
        ([("a" * 300, "b")], [("a", "b")], r"1 of 1 training pairs are longer than params\.max_length"),
        ([("a", "b")], [("a" * 2000, "b")], "the valid pair that begins 'a+': it has 2,000 tokens"),
    ],
)
def test_too_few_or_too_long(pairs, valid, message):
    with pytest.raises(InputError, match=message):
        prepared(pairs, {"params.source_unit": "char"}, valid)


def test_a_folder_needs_no_split_names_and_more_pairs_train_longer():
    write("d/README.md", "About")
    steps = []
    for count in (100, 3000):
        write_pairs("d/words.tsv", reversals(count, longest=7))
        data = task_data("pairs", data=["d"])
        data.prepare()
        steps.append(data.usual_steps())
    assert 3 * steps[0] < steps[1] < 30 * steps[0]
