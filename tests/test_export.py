"""Exports, run in a process that has TensorFlow and no Seqyard."""

import json
import random
import subprocess
import sys
import unicodedata
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import seqyard
from seqyard import InputError
from seqyard.export.savedmodel.text import Normalizer
from seqyard.models.layers import recurrent
from support import PARITY, PLAIN, ROOT, TINY_PAIRS, cli, eagerly, is_sure, train_until, write, write_pairs

STORED = ROOT / "tests/runs"
SERVE = """
import json, sys
sys.modules["seqyard"] = sys.modules["jax"] = None
import tensorflow as tf

def call(folder, inputs):
    serve = tf.saved_model.load(folder).signatures["serving_default"]
    kinds = serve.structured_input_signature[1]
    found = serve(**{name: tf.constant(inputs[name], kind.dtype) for name, kind in kinds.items()})
    return {name: value.numpy().tolist() for name, value in found.items()}

print(json.dumps([call(*job) for job in json.load(sys.stdin)], default=bytes.decode))
"""


def served(*jobs):
    text = json.dumps([(str(folder), inputs) for folder, inputs in jobs], default=np.ndarray.tolist)
    done = subprocess.run([sys.executable, "-c", SERVE], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*tokens are unknown")
def test_text_in_and_text_out_as_predict_gives_it():
    copied = [(f"say|w{n} x|now", f"w{n} x") for n in range(150)]
    cases = {
        "chars": (
            seqyard.load(STORED / "format-1/attention"),
            ["abc", " edcba\u00a0", "", "a?é b", "\t", "e" * 40],
        ),
        "copies": (
            train_until(
                is_sure,
                "pairs",
                data=write_pairs("words.tsv", copied),
                overrides={
                    **TINY_PAIRS,
                    "training.label_smoothing": 0,
                    "model.copying": True,
                    "params": {"source_unit": "word", "target_unit": "word", "min_count": 2},
                    "params.normalization": "NFD",
                    "params.source_delimiter": "|",
                    "params.target_delimiter": "|",
                },
            ),
            [
                "say|ne\u0301w one|now",
                "say|한글|now",
                unicodedata.normalize("NFD", "say|가é나|now"),
                "say||<unk>|now|",
                "|",
                "say|w|w|now",
            ],
        ),
    }
    found = served(*((run.export(name).path, {"text": lines}) for name, (run, lines) in cases.items()))
    for (run, lines), outputs in zip(cases.values(), found, strict=True):
        wanted = [answers[0] for answers in run.answers(lines, beam=1)]
        assert outputs["text"] == [answer.text for answer in wanted]
        assert outputs["score"] == pytest.approx([answer.score or 0 for answer in wanted], abs=1e-4)
    assert found[1]["text"][:3] == ["néw one", "한글", "가é나"]  # Read in NFD, and written in NFC

    serve = tf.saved_model.load("chars/1")
    assert serve.signatures["serving_default"](text=tf.constant([b"a\xffb"]))["text"].shape == [1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="more than 1024 tokens"):
        serve.signatures["serving_default"](text=tf.constant(["a" * 1025]))


@pytest.mark.slow
def test_subwords_and_tensors_give_what_predict_gives():
    import sentencepiece

    done = cli("export", STORED / "format-2/transformer", "subwords")
    assert "Subwords cannot be split inside a graph" in done.stdout
    tokens = json.loads(Path("subwords/1/assets.extra/vocabulary.json").read_text("utf-8"))
    pieces = sentencepiece.SentencePieceProcessor("subwords/1/assets.extra/subwords.model")
    ids = [tokens["source"]["tokens"].index(piece) for piece in pieces.encode("cde", out_type=str)] + [0]
    jobs = [("subwords/1", {"inputs": [ids], "seq_length": [len(ids)]})]

    lines = {
        "columns": "1234567 + 345 + 6",
        "pointer": " ".join(map(str, np.arange(20.0)[::-1])),
        "act": "5 1 2",
    }
    runs = {
        name: seqyard.load(next(STORED.glob(f"*/{name}"))) for name in (*lines, "lstm_lm", "transformer_lm")
    }
    questions = {
        name: runs[name].preprocessor.question(lines.get(name, "the cat"), runs[name].model.shapes)
        for name in runs
    }
    for name, batch in questions.items():
        mask = batch.mask if batch.has_places else batch.mask[..., 0]
        jobs.append((runs[name].export(name).path, {**batch.features(), "target_mask": mask}))

    subwords, *others = served(*jobs)
    written = "".join(tokens["target"]["tokens"][i] for i in subwords["ids"][0] if i >= 0).replace("▁", " ")
    assert [written[1:]] == seqyard.load(STORED / "format-2/transformer").predict(["cde"], beam=1)
    for (name, batch), outputs in zip(questions.items(), others, strict=True):
        line, ids = lines.get(name, "the cat"), np.reshape(outputs["ids"], batch.mask.shape)
        assert [runs[name].preprocessor.format(batch.answer(ids), line)] == runs[name].predict([line])
        assert np.shape(outputs["logits"])[:-1] == np.shape(outputs["ids"])


LOAD = """
import sys
import seqyard
assert "keras" not in sys.modules
import keras, numpy as np
model = keras.models.load_model(sys.argv[1], safe_mode=True)
np.save("logits.npy", model({"inputs": np.array([[1, 2, 3]])})[0])
"""


def test_versions_count_up_and_the_keras_file_opens_after_a_bare_import():
    run = seqyard.load(STORED / "format-2/lstm_lm")
    write("out/7/kept.txt", "mine")
    assert run.export("out").path == Path("out/8")
    assert sorted(path.name for path in Path("out").iterdir()) == ["7", "8"]
    subprocess.run([sys.executable, "-c", LOAD, "out/8/model.keras"], check=True)
    np.testing.assert_array_equal(np.load("logits.npy"), run.model({"inputs": np.array([[1, 2, 3]])})[0])
    with pytest.raises(InputError, match=r"cannot export to out/7/kept\.txt: File exists"):
        run.export("out/7/kept.txt")


@pytest.mark.parametrize("folder", sorted(STORED.glob("*/*")), ids=lambda p: f"{p.parent.name}/{p.name}")
def test_every_model_comes_back_from_a_keras_file(folder):
    model = seqyard.load(folder).model
    model.save("model.keras")
    again = keras.models.load_model("model.keras")
    assert (type(again), again.settings, again.shapes) == (type(model), model.settings, model.shapes)
    np.testing.assert_equal(again.get_weights(), model.get_weights())


def test_a_plugins_model_of_one_length():
    write("plugins/parity.py", PARITY)
    write("plugins/flat.py", PLAIN)
    with eagerly():
        run = seqyard.train("parity", steps=2, overrides={"model.name": "flat"}, quiet=True)
    export = run.export("out")
    path, signatures = export.path, export.signatures
    assert signatures["serving_default"].startswith("inputs int32[?, 4]")
    features = {"inputs": tf.constant([[1, 0, 1, 1]])}
    found = tf.saved_model.load(path).signatures["serving_default"](
        **features, seq_length=tf.constant([4]), target_mask=tf.ones((1, 4))
    )
    wanted = keras.models.load_model(path / "model.keras")(features)[0][:, :, 0]
    np.testing.assert_allclose(found["logits"], wanted, atol=1e-6)


def test_with_a_gpu_in_view_no_cudnn_is_exported(monkeypatch):
    run = seqyard.load(STORED / "format-1/rnn")
    monkeypatch.setattr(recurrent, "has_gpu", lambda: True)
    monkeypatch.setattr("keras.src.backend.tensorflow.rnn._is_gpu_available", lambda: True)
    traced = tf.function(run.model.call).get_concrete_function(run.model.blank_batch()[0])
    assert "CudnnRNN" in str(traced.graph.as_graph_def())
    assert b"Cudnn" not in (run.export("out").path / "saved_model.pb").read_bytes()


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_normalisation_in_a_graph_is_pythons(form):
    everything = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
    changed = [letter for letter in everything if not unicodedata.is_normalized("NFKD", letter)]
    marks = [letter for letter in everything if unicodedata.combining(letter)]
    rng = random.Random(0)
    texts = [
        "",
        "\u0301a",
        "a",
        "\u0301",
        *changed,
        *(unicodedata.normalize("NFD", letter) for letter in changed),
    ]
    for _ in range(5000):
        letters = list(
            unicodedata.normalize("NFD", "".join(rng.choices(changed[:1500] + changed[-8000::20], k=2)))
        )
        for mark in rng.choices(marks[:50] + marks[::30], k=rng.randrange(3)):
            letters.insert(rng.randrange(len(letters) + 1), mark)
        texts.append("".join(letters))
    normalise = tf.function(
        Normalizer(form), input_signature=[tf.TensorSpec([None], tf.string)], autograph=False
    )
    for some in (texts, [""], []):
        found = [text.decode() for text in normalise(tf.constant(some, tf.string)).numpy()]
        assert found == [unicodedata.normalize(form, text) for text in some]


def test_the_beam_signature_searches_as_predict_does():
    run, lines = (
        seqyard.load(STORED / "format-1/attention"),
        ["abcde", "edcbaabcde", "aaaaaaa", "bdbdbdbd", "c"],
    )
    signatures = tf.saved_model.load(run.export("out").path).signatures
    with eagerly():
        wanted = {"beam": list(run.answers(lines)), "serving_default": list(run.answers(lines, beam=1))}
    assert [best.text for best, *_ in wanted["beam"]] != [best.text for best, *_ in wanted["serving_default"]]
    for name, answers in wanted.items():
        found = signatures[name](text=tf.constant(lines))
        assert [text.decode() for text in found["text"].numpy()] == [best.text for best, *_ in answers]
        assert found["score"].numpy() == pytest.approx([best.score for best, *_ in answers], abs=1e-4)
