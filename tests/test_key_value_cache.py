"""Attention over a cache of fixed size, in Keras and as onnxruntime's operator, against NumPy."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

from seqyard.backend.portable import while_set
from seqyard.backend.tf.core import FOR_ONNX
from seqyard.data.shapes import Shapes
from seqyard.export.onnx import graphs, int8
from seqyard.export.onnx.operators import converted
from seqyard.kinds.chat.graphs import graphs as chat_graphs
from seqyard.models.building import build_model
from seqyard.models.layers.cache import NewTokens
from seqyard.serving.model import _Session
from support import log_softmax

HEADS, KEY_HEADS, SLOTS = 4, 2, 9


def whole(queries, keys, values, frequencies):
    """One row, `[T, heads or key_heads, size]`, at once."""
    steps, _, size = queries.shape
    if frequencies is not None:
        turns = np.exp(1j * np.arange(steps)[:, None, None] * frequencies)
        turned = ((x[..., : size // 2] + 1j * x[..., size // 2 :]) * turns for x in (queries, keys))
        queries, keys = (np.concatenate([x.real, x.imag], -1) for x in turned)
    keys, values = (x.repeat(HEADS // KEY_HEADS, 1) for x in (keys, values))
    scores = np.einsum("thd,shd->hts", queries, keys) / size**0.5
    weights = np.exp(log_softmax(np.where(np.tri(steps, dtype=bool), scores, -np.inf)))
    return np.einsum("hts,shd->thd", weights, values).reshape(steps, -1)


def engines(size, frequencies):
    def attend(queries, keys, values, old_keys, old_values, filled, lengths):
        new = NewTokens(filled, lengths, tf.shape(queries)[1], frequencies)
        found = new.attend(queries, keys, values, (old_keys, old_values))
        return {f"y{at}": tf.identity(y) for at, y in enumerate(tf.nest.flatten(found))}

    shapes = [[None, None, n * size] for n in (HEADS, KEY_HEADS, KEY_HEADS)]
    shapes += [[None, KEY_HEADS, None, size]] * 2 + [[None]] * 2
    specs = [
        tf.TensorSpec(shape, "float32" if shape[1:] else "int32", f"x{n}") for n, shape in enumerate(shapes)
    ]
    with while_set(FOR_ONNX, True):
        proto = converted(tf.function(attend, autograph=False).get_concrete_function(*specs), "")
    assert any(node.op_type == "GroupQueryAttention" for node in proto.graph.node) == (size == 16)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    yield lambda *given: [y.numpy() for y in attend(*map(tf.constant, given)).values()]
    yield lambda *given: session.run(["y0", "y1", "y2"], {f"x{n}": x for n, x in enumerate(given)})


@pytest.mark.parametrize(("size", "is_rotary"), [(16, True), (16, False), (6, True)])
def test_rows_read_in_uneven_pieces_attend_as_they_would_at_once(size, is_rotary):
    frequencies = (0.7 ** np.arange(size // 2)).astype("f") if is_rotary else None
    rng, rows = np.random.default_rng(0), np.arange(3)[:, None]
    given = [rng.normal(size=(3, SLOTS, n, size)).astype("f") for n in (HEADS, KEY_HEADS, KEY_HEADS)]
    wanted = np.stack([whole(*row, frequencies) for row in zip(*given, strict=True)])
    for attend in engines(size, frequencies):
        filled, cache = np.zeros(3, np.int32), np.zeros((2, 3, KEY_HEADS, SLOTS, size), "f")
        for lengths in np.array([[4, 0, 2], [1, 1, 1], [1, 3, 0], [1, 1, 1], [2, 1, 2]], np.int32):
            places = filled[:, None] + np.arange(lengths.max())
            is_real = places < (filled + lengths)[:, None]
            pieces = (x[rows, places].reshape(*places.shape, -1) for x in given)
            pieces = (np.where(is_real[..., None], x, np.float32(50)) for x in pieces)
            found, *cache = attend(*pieces, *cache, filled, lengths)
            np.testing.assert_allclose(found[is_real], wanted[rows, places][is_real], atol=1e-5)
            filled += lengths


@pytest.mark.parametrize(
    "section", [{"name": "llama", "key_heads": 1, "head_units": 32, "qk_norms": True}, {"name": "gpt2"}]
)
def test_a_decoders_export_stores_each_weight_once_and_fills_its_cache_in_place(section, monkeypatch):
    monkeypatch.setattr(graphs, "_LARGE_MATRIX", 5000)
    shapes = Shapes(features=None, tokens=400, outputs=1, classes=400, kind="stream")
    model = build_model({"units": 64, "heads": 2, "layers": 2, "feed_forward": 64, **section}, shapes)
    ids = np.random.default_rng(0).integers(0, 400, (2, 6))
    wanted = model({"inputs": ids})[0].numpy()[:, :, 0]
    found = graphs.convert(model, chat_graphs(model, None))

    for size, tolerance in ((4, 1e-4), (1.2, 0.06 * np.abs(wanted).max())):
        (folder := Path(str(size))).mkdir()
        graphs.save_graphs({name: one.proto for name, one in found.items()}, folder)
        assert (folder / "weights.bin").stat().st_size <= size * model.count_params()
        empty_cache, extend = (_Session(folder / f"{name}.onnx", one.names) for name, one in found.items())
        first = empty_cache(2, 8)
        logits, cache = extend(ids[:, :4], np.array([4, 2]), first)
        np.testing.assert_allclose(logits, wanted[[0, 1], [3, 1]], atol=tolerance)
        logits, cache = extend(ids[[0, 1], [4, 2], None], np.ones(2), cache)
        np.testing.assert_allclose(logits, wanted[[0, 1], [4, 2]], atol=tolerance)
        assert all(new is old for new, old in zip(*map(tf.nest.flatten, (cache[1], first[1])), strict=True))
        int8.quantize(found["extend"].proto, in_blocks=True)
