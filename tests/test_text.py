from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from seqyard import InputError, SplitTokensDecoder, ptb_producer, read_lines
from seqyard.text.vocabulary import Vocabulary
from seqyard.text.windows import scoring_windows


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
    vocabulary = Vocabulary.from_tokens("cbacbd")
    assert vocabulary.tokens == ("b", "c", "a", "d", "<unk>")
    assert vocabulary.encode(["a", "z", "<unk>"]).tolist() == [2, 4, 4]
    assert Vocabulary.from_tokens(["<unk>", "a", "<unk>"]).tokens == ("<unk>", "a")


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
    with pytest.raises(InputError, match=r"f is not utf-8.*params\.encoding"):
        list(read_lines("f"))
    assert list(read_lines("f", "cp1252")) == ["café"]
    with pytest.raises(InputError, match="'klingon' is not a known text encoding"):
        list(read_lines("f", "klingon"))
