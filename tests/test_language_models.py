"""The `text` task, `generate` and `score`."""

import json
from pathlib import Path

import numpy as np
import pytest

import seqyard
from seqyard import InputError
from support import CURVES, cli, eagerly, log_softmax, slow, task_data, train_until, write, write_corpus

MODELS = {
    "char": {"name": "lstm_lm", "units": 48, "embedding": 16},
    "word": {"name": "transformer_lm", "units": 32, "feed_forward": 32, "layers": 1, "context": 6},
    "subword": {"name": "rnn", "units": 32},
}


def options(unit, folder):
    overrides = {
        "model": MODELS[unit],
        "params": {"unit": unit, "num_steps": 16},
        "training.batch_size": 8,
        "optimizer.learning_rate": 0.01,
    }
    file = (write_corpus(folder) / "train.txt").rename(folder / "input.txt")
    return {"data": file, "run": folder / "run", "overrides": {**CURVES, **overrides}}


@pytest.fixture(scope="module", params=MODELS)
def run(request, tmp_path_factory):
    """It is compared with its own whole-sequence call, so it need not learn."""
    given = options(request.param, tmp_path_factory.mktemp("text"))
    given["data"] = [given["data"], f"valid={write(given['run'].parent / 'valid.txt', 'the dog runs')}"]
    with eagerly():
        return seqyard.load(seqyard.train("text", steps=1, quiet=True, **given).path)


def log_probabilities(run, ids):
    return log_softmax(run.model({"inputs": np.array([ids], "int32")})[0])[0, :, 0]


@pytest.mark.parametrize("unit", ["char", slow("word"), slow("subword")])
def test_it_finishes_a_sentence_and_prefers_a_known_one(unit, tmp_path):
    given = options(unit, tmp_path)
    # Only a sentence's choice, of 4, cannot be predicted. The goal allows under a third more per sentence.
    most = 1.3 * np.log(4) * (len(given["data"].read_text("utf-8").splitlines()) // 10)
    run = train_until(lambda metrics: metrics["loss"] * metrics["tokens"] < most, "text", **given)
    assert run.generate("the dog runs", tokens=20, temperature=0).startswith("the dog runs in parks\n")
    prompt = "火\nthe cat sits on mats\nthe dog runs"
    assert run.generate(prompt, tokens=20, top_p=0.01).startswith(f"{prompt} in parks\n")
    known, other = run.score(["the cat sits on mats", "the cat runs on 火"])
    assert known > other + 3


def test_greedy_generation_takes_the_likeliest_known_token(run):
    data, prompt = run.preprocessor, "a bird\nthe dog runs"
    ids = [data.tokenizer.end, *data.encode(prompt.split("\n"))[:-1]]
    for _ in range(3):
        logs = log_probabilities(run, ids)[-1]
        logs[data.tokenizer.unknown] = -np.inf
        ids.append(logs.argmax())
    assert run.generate(prompt, tokens=3, temperature=0) == data.decode(ids[1:])
    assert run.generate("the  火 dog", tokens=0) == "the  火 dog"


def test_generation_follows_its_seed(run):
    texts = [run.generate(tokens=70, seed=seed, temperature=1.5) for seed in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]
    assert run.settings.params["unit"] != "word" or "<unk>" not in texts[0]


def test_scores_are_sums_of_log_probabilities(run):
    lines = ["the cat sits on mats", "", "the cat runs on 火", "the dog runs in parks " * 20]
    found = list(run.line_scores(lines, batch_size=3))
    for line, score in zip(lines, found, strict=True):
        ids = np.array([run.preprocessor.tokenizer.end, *run.preprocessor.encode([line])], "int32")
        logs = log_probabilities(run, ids[:-1])
        assert score.log_probability == pytest.approx(logs[np.arange(len(ids) - 1), ids[1:]].sum(), rel=1e-4)
        assert score.tokens == len(ids) - 1
    assert [score.unknown for score in found] == [0, 0, 1, 0]


@pytest.mark.eager
def test_perplexity_does_not_depend_on_the_window(run):
    file = write("test.txt", "the dog runs in parks\nthe cat\n")
    short, long = (run.evaluate("test", data=file, overrides={"params.num_steps": n}) for n in (5, 40))
    assert (short["loss"], short["tokens"]) == pytest.approx((long["loss"], long["tokens"]), rel=1e-4)


@pytest.mark.parametrize("run", ["char"], indirect=True)
def test_the_commands(run):
    written = cli(
        "generate",
        run.path,
        "--prompt",
        "the ",
        "--tokens",
        30,
        "--seed",
        3,
        "--temperature",
        0.8,
        "--top-p",
        0.9,
    )
    assert written.stdout == run.generate("the ", tokens=30, seed=3, temperature=0.8, top_p=0.9) + "\n"
    assert len(written.stdout) == 4 + 30 + 1
    lines = ["the cat", "", "a"]
    assert cli("score", run.path, stdin="\n".join(lines)).stdout.split() == [
        f"{s:.4f}" for s in run.score(lines)
    ]
    with eagerly():
        record = json.loads(cli("score", run.path, "--json", "--input", write("in.txt", "the cat")).stdout)
    assert (record["input"], record["tokens"]) == ("the cat", 8)
    for options in ({"top_p": 0}, {"temperature": -1}, {"tokens": -1}):
        with pytest.raises(InputError, match=f"{next(iter(options))} should be"):
            run.generate(**options)


def text_of(data, split):
    batches = data.evaluation_batches(split)
    return data.preprocessor.decode(
        [batches[0].inputs[0, 0], *(i for batch in batches for i in batch.labels.ravel() if i >= 0)]
    )


SMALL = {"params.num_steps": 2, "training.batch_size": 1}


def test_the_last_tenth_is_held_out():
    lines = [f"line {i % 10}{i // 10}" for i in range(100)]
    data = task_data("text", SMALL, [write("input.txt", "\n".join(lines))])
    data.prepare()
    assert data.params.unit == "char"
    assert text_of(data, "train") + text_of(data, "valid") == "\n".join(lines) + "\n"
    assert text_of(data, "valid").count("\n") == 10


def test_a_folder_of_source_code_is_one_text():
    for name in ("train.py", "pkg/test_a.py", "z.md", ".git/config", "node_modules/x.js", "runs/r/run.json"):
        write(f"src/{name}", f"if {name}:\n\tgo()\n" * 2)
    Path("src/runs/r/checkpoints").mkdir()
    Path("src/logo.png").write_bytes(b"\x89PNG\0")
    with pytest.warns(UserWarning, match=r"left out as not utf-8 text: 1, such as .*logo\.png"):
        data = task_data("text", SMALL, ["src", f"valid={write('v.txt', 'go')}"])
        data.prepare()
        assert text_of(data, "train") == "".join(
            f"if {n}:\n\tgo()\n" * 2 for n in ("pkg/test_a.py", "train.py", "z.md")
        )
    data = task_data("text", {**SMALL, "params.pattern": "*.md"}, ["src", "valid=v.txt"])
    data.prepare()
    assert text_of(data, "train") == "if z.md:\n\tgo()\n" * 2


@pytest.mark.filterwarnings("ignore:.*tokens are unknown")
def test_a_folder_of_named_splits_keeps_them_apart():
    data = task_data("text", {"params.unit": "word", "params.vocab_size": 3, **SMALL}, [write_corpus("d")])
    data.prepare()
    assert len(data.tokenizer.tokens) == 4
    assert [text_of(data, split).count("\n") for split in ("train", "valid", "test")] == [200, 23, 17]
