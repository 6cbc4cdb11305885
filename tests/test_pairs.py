"""Training on pairs, and answering with the result."""

import csv
import json
import os
import pty
import re
import subprocess
import time
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pytest
import sacrebleu

import seqyard
from forked import Forked
from invoked import command
from seqyard import InputError
from seqyard.data.vectors import read_vectors
from seqyard.kinds.pairs.metrics import bleu_tokenizer, has_bleu
from seqyard.runs.settings import resolve_settings
from support import (
    COMMAND,
    CURVES,
    ROOT,
    TINY_PAIRS,
    cli,
    eagerly,
    is_sure,
    killed_at,
    log_softmax,
    logged,
    reversals,
    task_data,
    train_until,
    write,
    write_pairs,
)

PAIRS = reversals(1200)
TEST = PAIRS[1100:]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    for name, part in (("train", PAIRS[:1000]), ("dev", PAIRS[1000:1100]), ("test", TEST)):
        write_pairs(folder / f"data/{name}.tsv", part)
    return train_until(
        lambda metrics: metrics["sequence_error"] == 0 and metrics["loss"] < 0.11,  # Smoothing keeps it up.
        "pairs",
        data=folder / "data",
        run=folder / "run",
        overrides=TINY_PAIRS,
    )


@pytest.mark.eager
def test_it_learns_and_stores_what_it_chose(run):
    loaded = seqyard.load(run.path)
    assert (loaded.settings.params["source_unit"], loaded.settings.params["target_unit"]) == ("char", "word")
    assert loaded.evaluate(interval=False) | {"best_step": run.step} == pytest.approx(run.metrics)
    sources, targets = zip(*TEST, strict=True)
    for beam in (1, 4):
        assert np.mean(np.array(loaded.predict(sources, beam=beam)) == targets) > 0.9


def edit_distance(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        before, row = row, [i]
        for j, y in enumerate(b, 1):
            row.append(min(before[j] + 1, row[-1] + 1, before[j - 1] + (x != y)))
    return row[-1]


@pytest.mark.eager
def test_metrics_and_wrong_examples_come_from_the_predictions(run):
    pairs = [(s, t if i % 3 else f"Z  {t[2:]} Z") for i, (s, t) in enumerate(TEST)]
    metrics = run.evaluate("test", data=write_pairs("spoilt.tsv", pairs), errors="wrong.jsonl")
    answers, targets = run.predict([source for source, _ in pairs]), [" ".join(t.split()) for _, t in pairs]
    wrong = [(s, a, t) for (s, _), a, t in zip(pairs, answers, targets, strict=True) if a != t]
    assert metrics["sequence_error"] == len(wrong) / 100 >= 0.34
    edits = sum(edit_distance(a.split(), t.split()) for _, a, t in wrong)
    assert metrics["symbol_error"] == pytest.approx(edits / sum(len(t.split()) for t in targets))
    assert metrics["bleu"] == pytest.approx(sacrebleu.corpus_bleu(answers, [targets]).score)
    assert metrics["chrf"] == pytest.approx(sacrebleu.corpus_chrf(answers, [targets]).score)
    records = list(map(json.loads, seqyard.read_lines("wrong.jsonl")))
    assert [(record["input"], record["answer"], record["expected"]) for record in records] == wrong
    for record, (best,) in zip(records, run.answers([source for source, _, _ in wrong]), strict=True):
        assert (Path(record["file"]).name, pairs[record["line"] - 1][0]) == ("spoilt.tsv", record["input"])
        assert record["edit_distance"] == edit_distance(record["answer"].split(), record["expected"].split())
        assert record["score"] == pytest.approx(best.score, abs=1e-4)
    assert "|tok:13a|" in metrics["bleu_signature"]
    with pytest.raises(InputError, match="need a new file"):
        run.evaluate(errors="spoilt.tsv")


@pytest.mark.filterwarnings("ignore:line .* reached the length limit")
def test_nbest_scores_are_the_models_own_and_need_no_batch(run):
    lines = ["abc", "", "e?d", "aabbccdde"]
    together = list(run.answers(lines, nbest=4))
    for line, answers in zip(lines, together, strict=True):
        [alone] = run.answers([line], nbest=4)
        assert [answer.text for answer in alone] == [answer.text for answer in answers]
        assert len(answers) == (4 if line else 1)
        for answer in answers if line else []:
            batch = run.preprocessor.batch([(line, answer.text)])
            logs = log_softmax(run.model(batch.features(), labels=batch.labels)[0])
            total = np.take_along_axis(logs, batch.labels[..., None], -1).sum()
            assert (answer.log_probability, answer.score) == pytest.approx(
                (total, total / batch.mask.sum()), abs=1e-3
            )


@pytest.mark.eager
def test_unknown_is_never_written_unless_allowed_and_the_limit_is_reported(run):
    def forced(token, **overrides):
        loaded = seqyard.load(
            run.path, overrides={"params.length_ratio": 2, "params.length_slack": 1, **overrides}
        )
        loaded.model.bias.assign(np.eye(7)[1] * 200 + np.eye(7)[token] * 100)
        return loaded

    with pytest.warns(UserWarning, match="line [12]: the answer reached the length limit"):
        assert [len(answer.split()) for answer in forced(2).predict(["a", "abc"], beam=1)] == [3, 7]
        assert "<unk>" not in forced(2).predict(["abc"])[0]
        assert forced(2, **{"decoding.allow_unknown": True}).predict(["a"]) == ["<unk> <unk> <unk>"]
    assert forced(2).evaluate(overrides={"decoding.beam": 1})["reached_limit"] == 100


@pytest.mark.eager
def test_a_file_given_to_evaluate_is_scored_whole_whatever_its_name(run):
    assert run.evaluate(data=write_pairs("train.tsv", TEST))["examples"] == 100


@pytest.mark.eager
def test_several_right_answers_are_one_example_in_every_metric(run):
    sources = [source for source, _ in TEST if len(source) == 5][:30]
    answers = run.predict(sources)
    # A third have the model's answer among three, a third two wrong ones, and a third just the answer.
    near = [f"{answer} A" for answer in answers]
    references = [
        [["E E", a, n], ["E E", n], [a]][i % 3] for i, (a, n) in enumerate(zip(answers, near, strict=True))
    ]
    rows = [(source, target) for source, own in zip(sources, references, strict=True) for target in own]
    metrics = run.evaluate(data=rows[::2] + rows[1::2], errors="wrong.jsonl")
    nearest = [near[i] if i % 3 == 1 else answers[i] for i in range(30)]
    assert (metrics["examples"], metrics["sequence_error"]) == (30, 1 / 3)
    assert metrics["symbol_error"] == pytest.approx(10 / sum(len(text.split()) for text in nearest))
    columns = list(zip_longest(*references))
    assert metrics["bleu"] == pytest.approx(sacrebleu.corpus_bleu(answers, columns).score)
    assert metrics["chrf"] == pytest.approx(sacrebleu.corpus_chrf(answers, columns).score)
    assert "nrefs:var|" in metrics["bleu_signature"]
    likeliest = run.evaluate(data=list(zip(sources, nearest, strict=True)))
    for name in ("loss", "token_accuracy", "tokens"):
        assert metrics[name] == pytest.approx(likeliest[name], rel=1e-4)
    assert {len(json.loads(line)["references"]) for line in seqyard.read_lines("wrong.jsonl")} == {2}


@pytest.mark.eager
def test_bleu_is_left_out_for_short_targets_and_follows_their_script(run):
    assert not {"bleu", "bleu_signature"} & set(
        run.evaluate(data=[pair for pair in PAIRS if len(pair[0]) < 3])
    )
    chinese = ["我们明天去北京。", "今天天气很好, OK"]
    assert not has_bleu(chinese, "13a") and has_bleu(chinese, "zh")
    for targets, wanted in (
        (chinese, "zh"),
        (["明日は東京へ行きます"], "char"),
        (["สวัสดีครับ"], "char"),
        (["안녕 하세요", "the word 猫 is cat"], "13a"),
    ):
        assert (bleu_tokenizer("auto", targets), bleu_tokenizer("none", targets)) == (wanted, "none")


@pytest.mark.eager
def test_a_line_of_mostly_unknown_tokens_is_pointed_out(run):
    done = command("predict", run.path, "--json", "--input", write("in.txt", "abc\nab?\nxyza\n"))
    assert [json.loads(line)["unknown"] for line in done.stdout.splitlines()] == [0, 1, 3]
    assert re.findall("line (.): (.) of its (.) tokens are unknown", done.stderr) == [("3", "3", "4")]
    codes = [
        [one["code"] for one in json.loads(line).get("notices", [])] for line in done.stdout.splitlines()
    ]
    assert ["unknown_tokens" in found for found in codes] == [False, False, True]
    write("in.csv", "source\nabc\nxyza\n")
    with pytest.warns(UserWarning, match="line 2: "):
        run.predict_table("in.csv", "out.csv")
    known, unknown = (row["notices"] for row in csv.DictReader(seqyard.read_lines("out.csv")))
    assert (known, unknown[:34]) == ("", "3 of its 4 tokens are unknown to t")


@pytest.mark.eager
def test_a_table_comes_back_with_its_answers(run):
    write("in.csv", "note,source\n=1+1,abc\n,de\n")
    assert "2 rows" in command("predict", run.path, "--input", "in.csv", "--output", "out.jsonl").stderr
    assert list(map(json.loads, seqyard.read_lines("out.jsonl"))) == [
        {"note": "=1+1", "source": "abc", "answer": "C B A"},
        {"note": "", "source": "de", "answer": "E D"},
    ]
    write("other.csv", "id,letters,more\n1,abc,de\n")
    run.predict_table("other.csv", "out.csv", column="more", nbest=2)
    (row,) = csv.DictReader(seqyard.read_lines("out.csv"))
    first, second = next(run.answers(["de"], nbest=2))
    assert (row["answer"], row["answer_2"], float(row["score_2"])) == (
        first.text,
        second.text,
        pytest.approx(second.score),
    )


@pytest.mark.eager
def test_a_split_that_has_changed_since_training_is_not_passed_off_as_the_runs(run):
    file = run.path.parent / "data/test.tsv"
    before = file.read_text()
    try:
        file.write_text(before.replace("\n", "\r\n"))
        assert "data_changed" not in run.evaluate("test")
        file.write_text(before + "abc\tC B A\n")
        done = command("evaluate", run.path, "--split", "test")
    finally:
        file.write_text(before)
    assert re.search(r"test\.tsv\) has changed since training: 100 pairs then, 101 pairs now", done.stderr)
    assert "of the test split, which has changed since training:" in done.stdout


@pytest.mark.filterwarnings("ignore:.*tokens are unknown")
@pytest.mark.eager
def test_a_table_given_to_predict_is_pointed_out(run):
    with pytest.warns(UserWarning, match="cut -f1"):
        run.predict(["abc\tC B A"])


@pytest.mark.eager
def test_predict_reads_only_one_batch_ahead(run):
    lines = iter(["ab"] * 10)
    assert next(run.answers(lines, batch_size=3))[0].text == "B A"
    assert len(list(lines)) == 7


def test_requests_that_cannot_be_met(run):
    for ask, message in (
        (lambda: run.predict(["a", "a" * 1025]), "line 2: it has 1,025 tokens, and the limit is 1,024"),
        (lambda: run.answers(["a"], beam=2, nbest=3), "nbest should be from 1 to the beam's width, 2"),
        (lambda: run.predict(["a"], beam=0), "decoding.beam: should be greater"),
        (lambda: run.predict("abc"), "wanted a list of lines"),
        (run.generate, "no language model"),
    ):
        with pytest.raises(InputError, match=message):
            ask()


@pytest.mark.eager
def test_the_command_writes_nbest_lists(run):
    plain = command(
        "predict", run.path, "--nbest", 2, "--input", write("in.txt", "abc\n\nde\n")
    ).stdout.split("\n")
    done = command(
        "predict", run.path, "--nbest", 2, "--beam", 4, "--json", "--input", write("in.txt", "abc")
    )
    record = json.loads(done.stdout)
    assert plain[0].split("\t") == [
        part for n in record["nbest"] for part in (n["answer"], f"{n['score']:.4f}")
    ]
    assert (record["answer"], plain[1], plain[2][:4], len(plain)) == ("C B A", "", "E D\t", 4)


def test_on_a_terminal_each_line_is_answered_at_once(run):
    keyboard, terminal = pty.openpty()
    predict = Forked("predict", run.path, devices={"stdin": os.ttyname(terminal)})
    os.write(keyboard, b"abc\n")
    while not predict.stdout.endswith("\n"):
        assert predict.process.is_alive(), predict.stderr
        time.sleep(0.02)
    os.write(keyboard, b"\x04")
    assert predict.ended(0).stdout == "C B A\n"
    for end in (keyboard, terminal):
        os.close(end)


@pytest.mark.slow
def test_fine_tuning_keeps_the_model_and_the_start_until_it_is_beaten(run):
    # Training teaches the opposite of what validation wants.
    data = {"train": [(s, t[::-1]) for s, t in PAIRS[:200] if "e" not in s], "valid": TEST}
    overrides = {**CURVES, "training": {"init_from": str(run.path), "eval_every": 20, "checkpoint_every": 99}}
    with killed_at(3), eagerly():
        seqyard.train("pairs", data=data, steps=40, run="tuned", overrides=overrides, quiet=True)
    tuned = seqyard.train(run="tuned", resume=True, quiet=True)
    assert (tuned.settings.model, tuned.settings.optimizer.learning_rate) == (run.settings.model, 0.0004)
    assert [record["step"] for record in logged("tuned", "valid")] == [0, 20, 40]
    assert (tuned.step, tuned.metrics["best_step"], seqyard.load("tuned").step) == (0, 0, 0)
    assert tuned.metrics["loss"] == pytest.approx(run.evaluate("test")["loss"])
    np.testing.assert_equal(tuned.model.get_weights(), run.model.get_weights())
    assert tuned.predict(["eed"]) == run.predict(["eed"])
    own_rate = {**overrides, "optimizer.learning_rate": 0.01}
    assert resolve_settings(None, own_rate, {"task": "pairs"})[1].optimizer.learning_rate == 0.01
    with pytest.raises(InputError, match="is for pairs, and this task for examples"):
        seqyard.train("sort", overrides={"training.init_from": str(run.path)})


@pytest.mark.slow
@pytest.mark.eager
def test_pretrained_embeddings():
    write("v.txt", "b 1 2 3 4 \n. . . 9 9 9 9\na -2 0 0 1e-1\n")
    overrides = {**TINY_PAIRS, "model.embedding": 4, "optimizer.learning_rate": 1e-9}
    overrides["training.embeddings.source"] = "v.txt"
    data = write_pairs("p.tsv", PAIRS[:50])
    run = seqyard.train("pairs", data=data, steps=1, overrides=overrides, quiet=True)
    rows = run.model.source_table.numpy()[run.assets.tokenizers["source"].vocabulary.encode("ba")]
    np.testing.assert_allclose(rows / rows[0, 0], [[1, 2, 3, 4], [-2, 0, 0, 0.1]], atol=1e-5)
    write("word2vec.txt", "3 4\n" + Path("v.txt").read_text())
    np.testing.assert_equal(
        *(read_vectors(name, run.assets.tokenizers["source"], 4) for name in ("v.txt", "word2vec.txt"))
    )
    for change, message in (
        ({"model.embedding": 6}, r"v\.txt, line \d: found 4 numbers, and the model's embeddings have 6"),
        ({"training.embeddings.target": "v.txt"}, "lists none of the model's tokens"),
        ({"training.embeddings.text": "v.txt"}, "no such embeddings. It has: source, target"),
    ):
        with pytest.raises(InputError, match=message):
            seqyard.train("pairs", data=data, overrides=overrides | change)


@pytest.mark.filterwarnings("ignore:.*tokens are unknown")
@pytest.mark.slow
def test_copying_writes_words_that_it_has_never_seen():
    write(
        "plugins/greet.py",
        """
        import random
        from seqyard import register

        @register("greet", kind="pairs", metrics={"length": lambda answer, expected: len(answer.split())})
        def input_fn(data_sources, params, training):
            for _ in range(1000 if training else 50):
                first, second = (f"n{random.getrandbits(40)}" for _ in range(2))
                yield f"{first} meets {second}", f"hello {second} from {first}"
        """,
    )
    overrides = {
        **TINY_PAIRS,
        "model.copying": True,
        "params.source_unit": "word",
        "params.target_unit": "word",
    }
    run = train_until(is_sure, "greet", overrides={**overrides, "training.label_smoothing": 0})
    assert run.metrics["length"] == 4
    assert run.predict(["Zoë meets 李"]) == ["hello 李 from Zoë"]


@pytest.mark.filterwarnings("ignore:3 of 3 validation examples")
@pytest.mark.slow
def test_a_transformer_under_xla_memorises_subwords_with_their_spacing():
    pairs = [("guten Morgen", "good  morning, <unk>!"), ("안녕", "你好 世界"), ("zwei", "line\none")]
    for name in ("train", "valid"):
        write(f"d/{name}.jsonl", "\n".join(map(json.dumps, pairs)))
    overrides = {
        "model": {
            "name": "transformer",
            "units": 32,
            "feed_forward": 32,
            "encoder_layers": 1,
            "decoder_layers": 1,
        },
        "params": {"source_unit": "subword", "target_unit": "subword", "vocab_size": 50},
        "training.jit": True,
        "training.batch_size": 3,
    }
    run = train_until(is_sure, "pairs", data="d", overrides={**overrides, "training.label_smoothing": 0})
    assert run.settings.training.best_metric == "chrf"
    env = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    answers = cli("predict", run.path, stdin="guten Morgen\n안녕\nzwei\n", env=env).stdout
    assert answers == "good  morning, <unk>!\n你好 世界\nline\\none\n"


@pytest.mark.slow
def test_training_stops_early_and_keeps_the_best_by_the_chosen_metric():
    write_pairs("d/train.tsv", PAIRS[:300])
    write_pairs("d/dev.tsv", [(source, target[::-1]) for source, target in PAIRS[300:330]])
    training = {"eval_every": 20, "patience": 2, "best_metric": "token_accuracy"}
    run = seqyard.train(
        "pairs", data="d", steps=2000, overrides={**TINY_PAIRS, "training": training}, quiet=True
    )
    records = logged(run.path, "valid")
    assert max(records, key=lambda record: (record["token_accuracy"], -record["loss"])) == records[-3]
    assert (run.metrics["best_step"], run.metrics["step"]) == (records[-3]["step"], records[-1]["step"])
    assert seqyard.load(run.path, checkpoint="latest").step == records[-1]["step"] < 2000


def test_the_scan_example(monkeypatch):
    monkeypatch.setenv("SEQYARD_PLUGINS", str(ROOT / "docs/examples/scan.py"))
    file = write("train.txt", "IN: jump twice OUT: I_JUMP I_JUMP\n\nIN: walk OUT: I_WALK\n")
    data = task_data("scan", data=[file, write("test.txt", "IN: run OUT: I_RUN\nrun\n")])
    assert sorted([*data._split("train"), *data._split("valid")]) == [
        ("jump twice", "I_JUMP I_JUMP"),
        ("walk", "I_WALK"),
    ]
    with pytest.raises(InputError, match=r"test\.txt, line 2: wanted 'IN:"):
        data.evaluation_batches("test")


def test_the_scan_example_reads_the_real_files(public_data, monkeypatch):
    monkeypatch.setenv("SEQYARD_PLUGINS", str(ROOT / "docs/examples/scan.py"))
    data = task_data("scan", data=[public_data / "scan"])
    shapes, _ = data.prepare()
    assert (shapes.tokens, shapes.classes) == (13 + 2, 6 + 2)
    assert sum(map(len, data.evaluation_batches("test"))) == 4182


@pytest.mark.slow
def test_the_tutorial_runs_as_written():
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    script = "\n".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    env = {**os.environ, "PATH": f"{Path(COMMAND[0]).parent}{os.pathsep}{os.environ['PATH']}"}
    output = subprocess.run(
        ["bash", "-ec", script], env=env, stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    wanted = re.findall(r"predict runs/dates\n```\n\n```text\n(.*?)```", page, re.DOTALL)
    assert all(shown in output for shown in wanted) and wanted
