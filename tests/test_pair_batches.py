"""Turning pairs into batches."""

import unicodedata
import warnings
from itertools import islice

import pytest

from seqyard import InputError
from seqyard.text.splitter import Splitter
from support import reversals, task_data, write, write_pairs


def prepared(pairs, overrides=(), valid=None):
    files = [write_pairs("pairs.tsv", pairs), *([write_pairs("dev.tsv", valid)] if valid else [])]
    data = task_data("pairs", overrides, files)
    return data, [pair for batch in data.prepare()[1] for pair in batch.pairs]


def one_epoch(data, seed=0, epoch=0):
    steps = data.epoch_steps()
    return list(islice(data.training_batches(seed), epoch * steps, (epoch + 1) * steps))


@pytest.mark.filterwarnings("ignore:.*tokens are unknown")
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


@pytest.mark.filterwarnings("ignore:.*tokens are unknown")
def test_unknown_targets_point_at_their_first_place_in_the_source():
    words = {"params.source_unit": "word", "params.target_unit": "word"}
    data, _ = prepared([("a b", "b")], words, valid=[("a new b new", "new other b")])
    [batch] = data.evaluation_batches("valid")
    assert batch.inputs.tolist() == [[2, 1, 3, 1, 0]]
    assert batch.copy_ids.tolist() == [[3, 4, 2, 4, 0]]
    assert batch.labels[..., 0].tolist() == [[4, 1, 2, 0]]
    assert data.preprocessor.text_of([4, 2], "a new b new") == "new b"


@pytest.mark.filterwarnings("ignore:.*are in training too")
def test_delimiters_and_decomposed_text():
    pairs = [("한국", "h|a n|é"), ("국", "k")]
    decomposed = [tuple(unicodedata.normalize("NFD", text) for text in pair) for pair in pairs]
    data, valid = prepared(
        decomposed, {"params": {"target_delimiter": "|", "normalization": "NFD", "min_count": 1}}, pairs
    )
    assert sorted(valid) == sorted(pairs)
    assert len(data.tokenizers["source"].vocabulary) == 2 + 6
    assert (
        data.preprocessor.text_of(data.tokenizers["target"].vocabulary.encode(["a n", "e\u0301"]), "")
        == "a n|é"
    )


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
        ([("a" * 1100, "b")], [("a", "b")], r"1 of 1 training pairs have more .*params\.max_length': 1100}"),
        ([("a", "b")], [("a" * 2000, "b")], "the valid pair that begins 'a+': it has 2,000 tokens"),
    ],
)
def test_too_few_or_too_long(pairs, valid, message):
    with pytest.raises(InputError, match=message):
        prepared(pairs, {"params.source_unit": "char"}, valid)


@pytest.mark.parametrize(
    ("long", "size", "given", "limit", "left_out"),
    [
        (0, 0, None, 256, 0),
        (2, 300, None, 256, 2),
        (3, 300, None, 512, 0),
        (80, 513, None, 1024, 0),
        (80, 513, 256, 256, 80),
        (80, 1500, 1500, 1500, 0),
    ],
)
def test_max_length_keeps_all_but_a_few_pairs_unless_it_is_set(long, size, given, limit, left_out):
    pairs = [(f"{n:03}", "z" * size if n < long else "y") for n in range(200)]
    params = {"source_unit": "char", "target_unit": "char", **({"max_length": given} if given else {})}
    with warnings.catch_warnings(record=True, action="always") as warned:
        data, _ = prepared(pairs, {"params": params}, valid=[("1", "y")])
    assert data.params.max_length == limit
    assert sorted(pair for batch in one_epoch(data) for pair in batch.pairs) == pairs[left_out:]
    assert ("z" in data.tokenizers["target"].tokens) == (long > left_out) or given
    assert [str(warning.message).split()[0] for warning in warned] == [str(left_out)] * bool(left_out)


def test_a_tasks_own_max_length_counts_as_set():
    plugin = """
        from seqyard import register

        @register("long", kind="pairs", params={"max_length": 9})
        def input_fn(data_sources, params, training):
            return [("a" * n, "b") for n in range(1, 2 * params.max_length)]
    """
    write("plugins/long.py", plugin)
    with pytest.warns(UserWarning, match=r"8 of 17 training pairs are longer .* \(9 tokens\)"):
        task_data("long").prepare()


def test_a_limit_that_no_pair_meets():
    with pytest.raises(InputError, match=r"1 of 1 training pairs are longer .* The shortest has 3\."):
        prepared([("abc", "b")], {"params.max_length": 2}, [("a", "b")])


def test_a_small_corpus_is_split_once_and_needs_no_temporary_file(monkeypatch):
    texts, split = [], Splitter.split
    monkeypatch.setattr(Splitter, "split", lambda self, text: texts.append(text) or split(self, text))
    monkeypatch.setattr("seqyard.text.tokenizer.TemporaryDirectory", None)
    (last, *pairs) = reversals(100)[::-1]
    prepared(pairs, valid=[last])
    assert {texts.count(text) for pair in pairs for text in pair} == {1}


def test_a_folder_needs_no_split_names_and_more_pairs_train_longer():
    write("d/README.md", "About")
    steps = []
    for count in (100, 3000):
        write_pairs("d/words.tsv", reversals(count, longest=7))
        data = task_data("pairs", data=["d"])
        data.prepare()
        steps.append(data.defaults({"name": "attention"}).steps)
    assert 3 * steps[0] < steps[1] < 30 * steps[0]
