"""The pretrained architectures compute what transformers computes, on TensorFlow and on JAX.

`pretrained/make.py` made the tiny checkpoints and the oracle's values.
"""

import json
from functools import cache

import numpy as np
import pytest

from seqyard.backend import for_few_calls
from seqyard.config.schema import DecodingSettings
from seqyard.data.batch import StepBatch
from seqyard.models.building import build_model
from seqyard.models.compiling import compile_for, outputs_of
from seqyard.models.pretrained.base import PretrainedSettings
from seqyard.models.pretrained.layers import Attention
from seqyard.models.pretrained.weights import load_pretrained
from seqyard.pretrained.hub import ModelFiles
from seqyard.runs.settings import open_data
from support import CHECKPOINTS, EXAMPLE_DATA, log_softmax, on_the_hub, slow, write, write_pairs

ORACLE = json.loads((CHECKPOINTS / "oracle.json").read_text())
SMALLEST = ("sentence-transformers/all-MiniLM-L6-v2",)


def names(field):
    found = [name for name, values in ORACLE.items() if field in values]
    return [name if "/" not in name or name in SMALLEST else slow(name) for name in found]


def untuned(name, task, data, **params):
    place = on_the_hub(name) if "/" in name else str(CHECKPOINTS / name)
    overrides = {"pretrained": place, **{f"params.{key}": value for key, value in params.items()}}
    settings, opened = open_data(task, None, data, overrides, ())
    dataset = opened()
    model = build_model(settings.model, dataset.prepare()[0])
    load_pretrained(model, ModelFiles(settings.pretrained), quiet=True)
    return model, dataset


def assert_agree(found, wanted):
    for row, values in zip(found, map(np.array, wanted), strict=True):
        np.testing.assert_allclose(row[: len(values), : values.shape[1]], values, rtol=0, atol=1e-4)


def hidden(model, features):
    found = compile_for(model, model.hidden)(dict(features))
    return found.reshape(*features["inputs"].shape, -1)


@pytest.mark.parametrize("name", names("two"))
@pytest.mark.eager
def test_an_encoder_agrees(name):
    model, data = untuned(name, "classify", EXAMPLE_DATA["classify"])
    for texts, wanted in enumerate((ORACLE[name]["one"], ORACLE[name]["two"]), 1):
        data.fitted["texts"] = texts
        batch = data.preprocessor.question(list(map(data.preprocessor.words, wanted["lines"])))
        assert [row[:n].tolist() for row, n in zip(batch.inputs, batch.seq_length, strict=True)] == wanted[
            "ids"
        ]
        assert_agree(hidden(model, batch.x), wanted["outputs"])


@pytest.mark.filterwarnings("ignore:.*(reached the length limit|tokens are unknown)")
@pytest.mark.parametrize("name", names("pairs"))
def test_t5_agrees(name):
    wanted, pairs = ORACLE[name], write_pairs("pairs.tsv", [(f"card {n}", "late") for n in range(20)])
    model, data = untuned(name, "pairs", pairs, length_ratio=0, length_slack=12)
    batch = data.preprocessor.batch([(source.strip(), target) for source, target in wanted["pairs"]])
    assert [row[:n].tolist() for row, n in zip(batch.inputs, batch.seq_length, strict=True)] == wanted["ids"]
    assert_agree(outputs_of(model, batch)[:, :, 0], wanted["outputs"])
    predictor = data.task.kind.predictor(model, data.preprocessor, DecodingSettings(beam=1))
    assert [best.text for best, *_ in predictor.search(batch)] == wanted["greedy"]


@cache
def language_model(name):
    model, data = untuned(name, "text", write("book.txt", "My card is late.\n" * 200))
    return model, data, data.task.kind.predictor(model, data.preprocessor, DecodingSettings())


def log_probabilities(model, ids):
    ids = np.array(ids, np.int32)
    batch = StepBatch.of(ids, np.full(len(ids), ids.shape[1]), ids[..., None], 1 + ids[..., None])
    return log_softmax(outputs_of(model, batch)[:, :, 0])


@pytest.mark.parametrize("name", names("lines"))
def test_a_decoder_agrees(name):
    wanted, (model, data, predictor) = ORACLE[name], language_model(name)
    ids = [data.preprocessor.opening(data.preprocessor.encode([line])[:-1]) for line in wanted["lines"]]
    assert ids == wanted["ids"]
    assert_agree(
        log_probabilities(model, [row + [5] * (len(ids[0]) - len(row)) for row in ids]), wanted["outputs"]
    )
    assert [predictor.generate(line, 12, 0, 1, None) for line in wanted["lines"]] == wanted["greedy"]


@pytest.mark.parametrize("name", ["gpt2", "llama3"])
@pytest.mark.eager
def test_padding_on_either_side_is_unseen_and_takes_no_position(name):
    model, wanted = language_model(name)[0], ORACLE[name]
    rows = [np.array(row, np.int32) for row in wanted["ids"]]
    width = len(rows[0]) + 4
    ids = np.stack(
        [np.pad(row, (left, width - left - len(row))) for left, row in zip((1, 3), rows, strict=True)]
    )
    real = np.stack([np.arange(width) - left for left in (1, 3)])
    real = (real >= 0) & (real < np.array([[len(row)] for row in rows]))

    def in_two(ids, real):
        first, state = model.read(ids[:, :5], real=real[:, :5])
        return model.logits(first), model.logits(model.read(ids[:, 5:], state, real[:, 5:])[0])

    found = log_softmax(np.concatenate(for_few_calls(in_two, model.variables)(ids, real), axis=1))
    assert_agree([row[own] for row, own in zip(found, real, strict=True)], wanted["outputs"])


@pytest.mark.parametrize("name", ["gpt2", "qwen3"])
@pytest.mark.eager
def test_each_row_extends_its_own_cache(name):
    model, wanted = language_model(name)[0], ORACLE[name]
    ids, lengths = np.array([wanted["ids"][0][:5], [*wanted["ids"][1][:2], 7, 7, 7]]), np.array([5, 2])
    following = np.array([[row[length]] for row, length in zip(wanted["ids"], lengths, strict=True)])

    def in_two(ids, lengths, following):
        first, cache = model.extend(ids, lengths, model.empty_cache(2, 8))
        return first, model.extend(following, lengths // lengths, cache)[0]

    found = for_few_calls(in_two, model.variables)(*map(np.int32, (ids, lengths, following)))
    outputs = [row[length - 1 : length + 1] for row, length in zip(wanted["outputs"], lengths, strict=True)]
    assert_agree(log_softmax(np.stack(found, axis=1)), outputs)


def test_past_its_length_gpt2_starts_again_from_the_last_half():
    """It has 32 positions, so a line's tokens are scored 16 at a time, after the 16 before them."""
    model, data, predictor = language_model("gpt2")
    line = "My card hasn't come, and I fly to Oslo. " * 4
    ids = np.array([data.tokenizer.end, *data.preprocessor.encode([line])])
    assert len(ids) > 66
    total = 0
    for first in range(0, len(ids) - 17, 16):
        window = ids[first : first + 33]
        found = log_probabilities(model, [window[:-1]])[0][np.arange(len(window) - 1), window[1:]]
        total += found[16 * (first > 0) :].sum()
    assert next(predictor.score([line], 1)).log_probability == pytest.approx(total, rel=1e-5)

    ids = data.preprocessor.encode([line])[:-1].tolist()
    read = ids[-16:]
    for _ in range(20):
        read = read[-16:] if len(read) > 32 else read
        padded = read + [0] * (32 - len(read))
        ids.append(1 + int(log_probabilities(model, [padded])[0, len(read) - 1, 1:].argmax()))
        read.append(ids[-1])
    assert predictor.generate(line, 20, 0, 1, None) == data.preprocessor.decode(ids)


@pytest.mark.eager
def test_a_long_text_is_read_in_overlapping_windows():
    """48 positions give windows that begin 36 apart, each of which supplies its middle."""
    model, _ = untuned("bert", "classify", EXAMPLE_DATA["classify"])
    lengths = np.array([130, 49, 48, 84, 85, 5], np.int32)
    ids = np.random.default_rng(0).integers(4, 200, (6, 130), np.int32)
    found = hidden(model, {"inputs": ids, "seq_length": lengths})

    windows, supplied = [], []
    for row, length in enumerate(lengths):
        text = ids[row, :length].tolist()
        for start in range(0, max(1, length - 12), 36):
            windows.append([text[0], *text[start + 1 : min(start + 47, length - 1)], text[-1]])
            end = length if start + 48 >= length else start + 42
            supplied.append((row, start, start and start + 6, end))
    inputs = np.array([window + [0] * (48 - len(window)) for window in windows], np.int32)
    alone = hidden(model, {"inputs": inputs, "seq_length": np.array(list(map(len, windows)), np.int32)})
    assert sum(end - first for *_, first, end in supplied) == lengths.sum()
    for vectors, (row, start, first, end) in zip(alone, supplied, strict=True):
        np.testing.assert_allclose(found[row, first:end], vectors[first - start : end - start], atol=1e-5)


@pytest.mark.parametrize(("has_biases", "scales"), [(False, True), (True, False)])
def test_biases_and_the_scaling_of_attention_are_chosen_apart(has_biases, scales, monkeypatch):
    monkeypatch.setattr(PretrainedSettings, "has_biases", has_biases)
    monkeypatch.setattr(PretrainedSettings, "scales_attention", scales)
    layer = Attention(PretrainedSettings(units=8, heads=2), frozen=False)
    queries, keys = np.random.default_rng(0).normal(size=(2, 1, 2, 3, 4)).astype("float32")
    scores = queries @ keys.swapaxes(2, 3) / (2 if scales else 1)
    np.testing.assert_allclose(layer.weights_of(queries, keys, 0.0), np.exp(log_softmax(scores)), atol=1e-6)
    assert layer.out.use_bias == has_biases
