"""Language modelling on a token stream, and fetching the Penn Treebank."""

import hashlib
import io
import json
import socket
import threading
import unicodedata
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import seqyard
from seqyard import InputError
from seqyard.models.building import build_model
from support import TINY_LM, log_softmax, task_data, train_step, train_until, write, write_corpus


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stream")
    overrides = {**TINY_LM, "optimizer.learning_rate": 0.01}
    return train_until(
        lambda metrics: metrics["perplexity"] < 1.32,
        "ptb",
        data=write_corpus(folder / "data"),
        run=folder / "run",
        overrides=overrides,
    )


@pytest.mark.eager
def test_perplexity_is_one_unbroken_pass_with_the_full_softmax(run):
    vocabulary = json.loads((run.path / "vocabulary.json").read_text(encoding="utf-8"))["text"]["tokens"]
    file = write("other.txt", "the cat sits on unheard-of mats\n\na 猫 sleeps\n" * 3)
    words = file.read_text(encoding="utf-8").replace("\n", " <eos> ").replace("unheard-of", "<unk>").split()
    ids = np.array([vocabulary.index(word) for word in words])
    logs = log_softmax(run.model({"inputs": ids[None, :-1]})[0])[0, :, 0]
    wanted = np.exp(-logs[np.arange(len(ids) - 1), ids[1:]].mean())
    for overrides in ({}, {"params.num_steps": 3, "training.batch_size": 50}):
        metrics = run.evaluate("test", data=file, overrides=overrides)
        assert metrics["perplexity"] == pytest.approx(wanted, rel=1e-4)
        assert metrics["tokens"] == len(ids) - 1


@pytest.mark.eager
def test_it_learns_what_can_be_predicted(run):
    # Each sentence of 6 tokens is one of 4, so the best possible is 4 ** (1 / 6) = 1.26.
    assert run.evaluate("test")["perplexity"] < 1.45
    assert run.predict(["the dog", "", "a 猫 sleeps all", "the cat sits"]) == ["runs", "", "day", "on"]
    assert not {"<unk>", "<eos>"} & set(run.predict(["a bird sings", "the cat sits on mats"]))
    assert [answer for _, answer, _ in run.examples] == [expected for _, _, expected in run.examples] != []


@pytest.mark.eager
def test_training_carries_state_within_an_epoch_only(run):
    data = task_data("ptb", TINY_LM, [run.path.parent / "data"])
    data.prepare()
    batches = list(islice(data.training_batches(0), 39))
    assert [batch.continues for batch in batches] == [False] + [True] * 36 + [False, True]

    plain = {**run.settings.model, "dropout": 0, "input_dropout": 0, "softmax_samples": 0}
    model = build_model(plain, run.model.shapes)
    model.set_weights(run.model.get_weights())
    step = train_step(model)
    found = np.hstack([step(batch, 0.0).losses for batch in batches[:2]])
    inputs, labels = (
        np.hstack([getattr(batch, name) for batch in batches[:2]]) for name in ("inputs", "labels")
    )
    wanted = -np.take_along_axis(log_softmax(model({"inputs": inputs})[0])[:, :, 0], labels, -1)
    np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.eager
def test_predict_needs_no_data(run):
    data = run.path.parent / "data"
    moved = data.rename("moved")
    try:
        loaded = seqyard.load(run.path)
        assert loaded.predict(["the dog"]) == ["runs"]
        with pytest.raises(InputError, match=r"valid\.txt does not exist.*`data`"):
            loaded.evaluate()
    finally:
        moved.rename(data)


def test_text_as_people_save_it_gives_the_same_stream():
    def stream(folder, raw):
        Path(folder).mkdir()
        for name in ("TRAIN.TXT", "dev.txt"):
            Path(folder, name).write_bytes(raw)
        data = task_data("ptb", {"params.num_steps": 1, "training.batch_size": 1}, [folder])
        return data.prepare(), data.tokenizer.tokens

    (_, clean), tokens = stream("clean", "café au lait\nb c\n".encode())
    (_, saved), saved_tokens = stream(
        "saved", unicodedata.normalize("NFD", "\ufeff café\tau  lait \r\nb c").encode()
    )
    assert tokens == saved_tokens == ("<eos>", "au", "b", "c", "café", "lait", "<unk>")
    assert [b.labels.item() for b in clean] == [b.labels.item() for b in saved] == [1, 5, 0, 2, 3, 0]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"train": "a b c\n", "valid": "a\n"},
            "epoch_size == 0, decrease batch_size or num_steps.* there are 4",
        ),
        ({"train": "", "valid": "a\n"}, r"the train split of 'ptb' has no text \(.*train\.txt\)"),
        ({"train": "a\n" * 600, "valid": " \n"}, "the valid split of 'ptb' has no text"),
        ({"valid": "a\n"}, "no file for the train split, only for valid"),
    ],
)
def test_too_little_text(files, message):
    with pytest.raises(InputError, match=message):
        seqyard.train("ptb", data=[write(f"{split}.txt", text) for split, text in files.items()])


@contextmanager
def serving(folder):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_file_is_downloaded_once_with_a_bar_and_again_if_damaged(monkeypatch):
    write("served/a.txt", "x" * 200_000)
    sums = {"a.txt": hashlib.sha256(b"x" * 200_000).hexdigest()}
    monkeypatch.setattr("sys.stderr", screen := Terminal())
    with serving("served") as (url, requests):
        for _ in range(2):
            file = seqyard.download("set", url, sums) / "a.txt"
        assert (requests, file) == (["/a.txt"], Path("cache/set/a.txt").resolve())
        assert "200.0/200.0 kB" in screen.getvalue()
        file.write_text("damaged")
        seqyard.download("set", url, sums)
    assert file.read_text() == "x" * 200_000


@pytest.mark.parametrize(("served", "cause"), [("ptb.train.txt", "checksum is wrong"), ("other", "404")])
def test_a_bad_download_is_not_kept(served, cause):
    write(f"served/{served}", "not the corpus")
    with serving("served") as (url, _), pytest.raises(InputError, match=cause):
        seqyard.train("ptb", overrides={"params.url": url})
    assert not list(Path("cache/ptb").iterdir())


def test_offline_it_says_which_files_to_supply():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        wanted = (
            r"cannot be reached\. Put ptb\.train\.txt, ptb\.valid\.txt, ptb\.test\.txt in a folder .* `data`"
        )
        with pytest.raises(InputError, match=wanted):
            seqyard.train("ptb", overrides={"params.url": f"http://127.0.0.1:{deaf.getsockname()[1]}"})


def test_the_real_corpus_downloads_and_has_its_published_counts(public_data):
    with serving(public_data / "ptb") as (url, _):
        data = task_data("ptb", {"params.url": url})
        shapes, validation = data.prepare()
    test = task_data("ptb", {"params.url": url})  # The server is gone, so this reads the cache.
    test.preprocessor.tokenizers = data.tokenizers
    assert (shapes.classes, data.class_counts().sum()) == (10_000, 929_589)
    assert sum(batch.mask.sum() for batch in validation) == 73_760 - 1
    assert sum(batch.mask.sum() for batch in test.evaluation_batches("test")) == 82_430 - 1
    assert data.tokenizer.tokens[:3] == ("the", "<unk>", "<eos>")
