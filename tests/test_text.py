import unicodedata
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from seqyard import InputError, SplitTokensDecoder, ptb_producer, read_lines
from seqyard.data.batching import by_length, scoring_windows
from seqyard.text import choice
from seqyard.text.splitter import Splitter, learn_subwords
from seqyard.text.vocabulary import Vocabulary


@pytest.mark.parametrize(
    ("delimiter", "text", "tokens"),
    [
        (" ", " to  be 笑 ", ["to", "be", "笑"]),
        ("", "a 笑", ["a", " ", "笑"]),
        ("::", "a::::b c", ["a", "b c"]),
        (None, "a\tb\u3000c\u2028d\x85e", list("abcde")),
        (" ", "", []),
    ],
)
def test_split_tokens_decoder_on_strings_bytes_and_tensors(delimiter, text, tokens):
    decoder = SplitTokensDecoder(delimiter, "words", "n", prepend_token="<s>", append_token="</s>")
    wanted = ["<s>", *tokens, "</s>"]
    assert decoder.list_items() == ["words", "n"]
    assert decoder.decode(text, ["n", "words"]) == [len(wanted), wanted]
    assert decoder.decode(text.encode(), ["words"]) == [wanted]
    dataset = tf.data.Dataset.from_tensors(text).map(lambda line: decoder.decode(line, ["words", "n"]))
    words, length = next(dataset.as_numpy_iterator())
    assert ([word.decode() for word in words], length) == (wanted, len(wanted))


def test_split_tokens_decoder_names_an_unknown_item():
    with pytest.raises(InputError, match=r"'words'.*\['tokens', 'length'\]"):
        SplitTokensDecoder().decode("a", ["words"])


def test_vocabulary_is_by_count_then_spelling():
    vocabulary = Vocabulary.from_counts(Counter("cbacbd"))
    assert vocabulary.tokens == ("b", "c", "a", "d", "<eos>", "<unk>")
    assert vocabulary.encode(["a", "z", "<unk>"]).tolist() == [2, 5, 5]
    assert Vocabulary.from_counts({"<unk>": 2, "a": 1}).tokens == ("<unk>", "a", "<eos>")


def test_reserved_ids_are_not_reached_by_spelling():
    counts = {"<unk>": 5, "<eos>": 4, "a": 3, "b": 2, "c": 1}
    vocabulary = Vocabulary.from_counts(counts, reserved=True, min_count=2)
    assert vocabulary.encode(["<unk>", "<eos>", "b", "c"]).tolist() == [2, 3, 5, 1]
    assert Vocabulary.from_counts(counts, reserved=True, most=3).encode("ab").tolist() == [4, 1]


SENTENCES = ["Let <unk> be  two spaces, and\ta tab.", "    indented(line)", "我们 去 北京。", "é!"]


@pytest.mark.parametrize("unit", ["char", "subword"])
@given(text=st.text(" \tab<unk>é北\u2028\0🙂", max_size=20))
def test_splitting_and_joining_keeps_the_text(unit, text):
    splitter = splitter_of(unit)
    assert splitter.join(splitter.split(unicodedata.normalize("NFD", text))) == text


@cache
def splitter_of(unit):
    return Splitter(unit, subwords=learn_subwords(SENTENCES * 3, 60, "NFC") if unit == "subword" else None)


def made_up(alphabet, count, shortest, longest, between=""):
    rng = np.random.default_rng(0)
    return [between.join(rng.choice(alphabet, rng.integers(shortest, longest + 1))) for _ in range(count)]


LETTERS = list("abcdefghijklmnopqrstuvwxyz")
HANGUL = [chr(0xAC00 + 7 * i) for i in range(1500)]


@pytest.mark.parametrize(
    ("texts", "unit", "form"),
    [
        (made_up([*LETTERS, "é", "è"], 500, 3, 12), "char", "NFC"),
        (made_up(["tʃ", "a", "ɛ̃", "k", "˧˥"], 50, 2, 9, " "), "word", "NFC"),
        (made_up(["jump", "twice", "around"], 500, 1, 9, " "), "word", "NFC"),
        (made_up(made_up(LETTERS, 400, 2, 6), 300, 1, 3, " "), "char", "NFC"),
        (made_up([str(n) for n in range(100)], 5000, 2, 3, " + "), "char", "NFC"),
        (made_up(["a", "b"], 500, 2, 9, "  "), "char", "NFC"),
        (made_up(HANGUL, 2000, 1, 4), "char", "NFD"),
        (made_up([chr(0x4E00 + i) for i in range(900)], 2000, 5, 30), "char", "NFC"),
        (made_up(made_up(LETTERS, 3000, 2, 8), 6000, 6, 18, " "), "subword", "NFC"),
        (made_up(made_up(LETTERS, 900, 2, 8), 600, 4, 10, " "), "subword", "NFC"),
        (made_up(made_up(LETTERS, 90_000, 4, 8), 600, 4, 10, " "), "char", "NFC"),
    ],
    ids=[
        *("words", "phonemes", "commands", "phrases", "sums", "odd-spacing", "hangul", "chinese"),
        *("sentences", "few-sentences", "no-word-recurs"),
    ],
)
def test_the_unit_and_form_are_chosen_from_the_text(texts, unit, form):
    assert (choice.unit_for_examples(texts), choice.form_for(texts, unit)) == (unit, form)


@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(5, 80))
def test_batches_by_length_hold_each_example_once_within_the_limits(seed, most_rows, most_tokens):
    lengths = np.random.default_rng(seed).integers(1, 30, (200, 2))
    batches = by_length(lengths, most_rows, most_tokens, np.random.default_rng(seed))
    assert sorted(np.concatenate(batches)) == list(range(200))
    for rows in batches:
        assert len(rows) <= most_rows
        assert len(rows) == 1 or len(rows) * lengths[rows].max() <= most_tokens
    assert sum(len(rows) * lengths[rows].max() for rows in batches) < 1.1 * lengths.max(axis=1).sum()


@given(st.integers(0, 60), st.integers(1, 5), st.integers(1, 5))
def test_ptb_producer_matches_the_definition(length, batch_size, num_steps):
    batch_len = length // batch_size
    count = (batch_len - 1) // num_steps
    if count <= 0:
        with pytest.raises(
            InputError, match=rf"^epoch_size == 0, decrease batch_size or num_steps.* are {length}\."
        ):
            ptb_producer(range(length), batch_size, num_steps)
        return
    pairs = list(ptb_producer(range(length), batch_size, num_steps))
    assert len(pairs) == count
    for i, (x, y) in enumerate(pairs):
        assert x.tolist() == [
            [r * batch_len + i * num_steps + t for t in range(num_steps)] for r in range(batch_size)
        ]
        assert (y == x + 1).all()


@given(st.integers(2, 80), st.integers(1, 5), st.integers(1, 7))
def test_scoring_windows_cover_each_later_token_once_in_order(length, rows, num_steps):
    x, y = (
        np.hstack(part) for part in zip(*scoring_windows(np.arange(length), rows, num_steps), strict=True)
    )
    assert y[y >= 0].tolist() == list(range(1, length))
    assert x[y >= 0].tolist() == list(range(length - 1))


@pytest.mark.parametrize("raw", ["é\n\nb c\n", "\ufeffé\r\n\r\nb c\r\n", "é\n\nb c"])
def test_read_lines_as_people_save_them(raw):
    Path("f").write_bytes(raw.encode())
    assert list(read_lines("f")) == ["é", "", "b c"]


def test_only_a_line_feed_ends_a_line():
    Path("f").write_bytes("a\u2028b\x85c\rd\0e\nf\n".encode())
    assert list(read_lines("f")) == ["a\u2028b\x85c\rd\0e", "f"]


def test_another_encoding_is_one_setting():
    Path("f").write_bytes("café\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"f, line 1: the file is not utf-8.*params\.encoding"):
        list(read_lines("f"))
    assert list(read_lines("f", "cp1252")) == ["café"]
    with pytest.raises(InputError, match="'klingon' is not a known text encoding"):
        list(read_lines("f", "klingon"))
