"""What is said of the data before training, and data that comes from Python or is held out."""

import json
import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import seqyard
from invoked import command
from seqyard import InputError
from seqyard.data import quality
from seqyard.runs.settings import open_data
from seqyard.testing import check_task
from support import CURVES, ROOT, TINY, killed_at, outcome, reversals, write, write_pairs

pytestmark = pytest.mark.eager

PAIRS = reversals(60, letters="abcdefgh")
SMALLEST = {
    **CURVES,
    "model": {"name": "transformer", "units": 8, "feed_forward": 8, "encoder_layers": 1, "decoder_layers": 1},
    "decoding.beam": 1,
}


def prepared(task, data, **params):
    opened = open_data(task, None, data, {"params": params, "training.batch_size": 2}, ())[1]()
    return opened, opened.prepare()[1]


def test_train_preview_and_check_say_what_is_wrong_with_pairs():
    train = [
        ("cat", "cats"),
        ("cat", "cats"),
        ("fish", "fish"),
        ("fish", "fishes"),
        ("act", "acts"),
        ("", "x"),
    ]
    write_pairs("d/train.tsv", train)
    write_pairs("d/dev.tsv", [("cat", "cats"), ("hit", "hits"), ("fiat", "fiats"), ("fiaz", "fiats")])
    write_pairs("d/test.tsv", [("fish", "fish"), ("fish", "fishes"), ("act", "acts"), ("this", "these")])
    write_pairs("d/extra.tsv", [("a", "b")])
    options = [
        "--task",
        "pairs",
        "--data",
        "d",
        *(f"--set={key}={json.dumps(v)}" for key, v in SMALLEST.items()),
    ]
    for done in (
        command("train", *options, "--steps", 1),
        command("preview", *options),
        command("check", *options),
    ):
        said = done.stdout + done.stderr
        for part in (
            "1 of 4 validation examples are in training too",
            "2 of 3 test examples are in training too",
            "Duplicates: 1 of 5 training pairs",
            "training inputs with more than one target: 1, such as 'fish'",
            f"Unknown source tokens: 0.00% in train, {1 / 14:.2%} in valid, 0.00% in test",
            "left out for their empty source: 1",
            "Passed over: d/extra.tsv",
        ):
            assert part in said
        assert "Training pairs with" not in said or said.index("Duplicates") < said.index(
            "Training pairs with"
        )


def test_a_text_has_its_leaks_and_unknown_words_counted():
    lines = [f"sentence number {n} is long enough to be told from the others" for n in range(40)]
    write("d/train.txt", "\n".join(lines[:30] + lines[:2]))
    write("d/valid.txt", "\n".join([*lines[29:33], "short"]))
    with pytest.warns(
        UserWarning, match="1 of 4 validation lines of 40 characters or more are in training too"
    ):
        report = "\n".join(prepared("ptb", "d")[0].report())
    assert f"Unknown tokens: 0.00% in train, {4 / (4 * 13 + 2):.2%} in valid" in report
    assert "Duplicates: 2 of 32 training lines" in report


def test_a_faulty_test_file_is_a_warning_and_a_language_that_is_mostly_unknown_too():
    write_pairs("d/train.tsv", PAIRS)
    write_pairs("d/dev.tsv", [("xyz", "A B")])
    write("d/test.tsv", "a\tb\nc\td\te\n")
    with pytest.warns(UserWarning) as caught:
        prepared("pairs", "d")
    first, second = (str(warning.message) for warning in caught)
    assert (
        "the test split cannot be read" in first
        and "100% of the validation source tokens are unknown" in second
    )


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize("size", [3_000, 400_000])
@pytest.mark.parametrize("side", [0, 1])
def test_a_huge_line_changes_nothing_that_is_chosen(size, side):
    words = np.random.default_rng(0).integers(0, 10**5, size // 6)
    huge = ("x", "X")
    huge = (*huge[:side], " ".join(f"w{word}" for word in words), *huge[side + 1 :])
    valid = write_pairs("dev.tsv", [("hgfedc", "C D E F G H")])
    clean, dirty = (
        prepared("pairs", [write_pairs("train.tsv", pairs), valid])[0]
        for pairs in (PAIRS[:20], [huge, *PAIRS[:20]])
    )
    assert dirty.params.model_dump() == clean.params.model_dump()
    assert [t.tokens for t in dirty.tokenizers.values()] == [t.tokens for t in clean.tokenizers.values()]


def test_columns_are_found_by_name_in_validation_and_in_the_stored_run():
    write("d/train.jsonl", "".join(json.dumps({"word": s, "spelt": t}) + "\n" for s, t in PAIRS[:50]))
    write("d/dev.jsonl", "".join(json.dumps({"spelt": t, "word": s}) + "\n" for s, t in PAIRS[50:]))
    run = seqyard.train("pairs", data="d", steps=1, overrides=SMALLEST, quiet=True)
    assert {(line, expected) for line, _, expected in run.examples} < set(PAIRS[50:])
    stored = seqyard.load(run.path)
    assert sorted(stored.dataset("valid")._split("valid")) == sorted(PAIRS[50:])
    with pytest.warns(UserWarning, match="missing"):
        stored.dataset(
            "valid",
            [str(write("x.jsonl", '{"spelt": null, "word": "a"}\n{"spelt": "B", "word": "b"}'))],
            stored.settings,
        )._split("valid")


@pytest.mark.slow
def test_a_run_on_rows_from_python_is_the_files_run_and_needs_no_file():
    def train(run, data=(), **options):
        overrides = {**SMALLEST, "training.checkpoint_every": 2}
        return seqyard.train("pairs", data=data, run=run, steps=4, overrides=overrides, quiet=True, **options)

    from_file = train("file", write_pairs("words.tsv", PAIRS))
    with killed_at(4):
        train("rows", pd.DataFrame(PAIRS, columns=["word", "spelt"]))
    resumed = train(shutil.move("rows", "moved"), resume=True)
    assert outcome("moved") == outcome("file")
    assert resumed.evaluate(interval=False) | {"best_step": 4} == from_file.metrics
    assert train("moved", pl.DataFrame(PAIRS, ["word", "spelt"], orient="row"), resume=True).step == 4
    with pytest.raises(InputError, match="with other data"):
        train("moved", PAIRS[1:], resume=True)
    assert seqyard.load("moved").settings.data == (f"train={Path('moved/data/train.jsonl').absolute()}",)
    assert {verdict.status for verdict in check_task("pairs", data=iter(PAIRS), overrides=SMALLEST)} == {"ok"}


def test_a_released_text_run_still_reads_a_table_as_text():
    folder = Path(shutil.copytree(ROOT / "tests/runs/format-1/rnn", "run"))
    file = write("book.csv", "the cat,sits\nthe dog,runs\n")
    assert seqyard.load(folder).evaluate(data=file)["tokens"] == len(file.read_text()) - 1


FROM_FILES = """
    from pathlib import Path
    import numpy as np
    from seqyard import register

    @register("rows", files="folder", {})
    def input_fn(data_sources, params, training):
        (path,) = map(Path, data_sources)
        rows = np.loadtxt(path / "all.dat" if path.is_dir() else path, int)
        return [({{"inputs": x}}, x % 2) for x in np.array_split(rows, len(rows) // params.batch_size)]
"""
ROWS = np.random.default_rng(0).integers(0, 9, (1000, 8))


def test_a_plugin_of_batches_gets_a_folder_and_a_hold_out():
    Path("recordings").mkdir()
    np.savetxt("recordings/all.dat", np.concatenate([ROWS, ROWS[:200]]), "%d")
    write("plugins/rows.py", FROM_FILES.format("hold_out=0.2"))
    data = open_data("rows", None, "recordings", {"training.batch_size": 50}, ())[1]()
    valid = {tuple(row) for batch in data.prepare()[1] for row in batch.inputs}
    batches = list(islice(data.training_batches(0), 24))
    train = {tuple(row) for batch in batches for row in batch.inputs}
    assert (train | valid, train & valid) == (set(map(tuple, ROWS)), set())
    assert (len(valid), {len(batch) for batch in batches}) == (pytest.approx(200, rel=0.2), {50})
    with pytest.raises(InputError, match="no file for the test split"):
        data.evaluation_batches("test")


def test_a_plugin_of_batches_is_told_of_a_leak_and_of_a_changed_file():
    write("plugins/rows.py", FROM_FILES.format(""))
    np.savetxt("train.dat", ROWS[:500], "%d")
    np.savetxt("valid.dat", ROWS[400:600], "%d")
    with pytest.warns(UserWarning, match="at least 100 of 200 validation examples are in training too"):
        run = seqyard.train(
            "rows", data=["train=train.dat", "valid=valid.dat"], steps=1, overrides=TINY, quiet=True
        )
    assert "data_changed" not in run.evaluate()
    np.savetxt("valid.dat", ROWS[600:800], "%d")
    with pytest.warns(UserWarning, match="has changed since training"):
        assert run.evaluate()["data_changed"]


@pytest.mark.parametrize(("unit", "advice"), [("word", "unit=subword or char"), ("char", "too small")])
def test_the_advice_on_unknown_tokens_fits_the_unit(unit, advice):
    with pytest.warns(UserWarning, match=f"30% of the test tokens are unknown.*{advice}"):
        quality.unknown_shares("tokens", {"train": 0.5, "valid": 0.1, "test": 0.3}, unit, "params.unit")
