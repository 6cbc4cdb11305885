"""Large corpora: read and tokenized once, never stale, and batched as small ones are."""

import os
import pickle
import threading
import warnings
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqyard
from seqyard import InputError
from seqyard.data import passes
from seqyard.data.batching import by_length
from seqyard.data.cache import Cache, prepared_folder
from seqyard.kinds import stored_split
from seqyard.kinds.pairs import stored
from seqyard.kinds.stream import corpus, dataset
from seqyard.text.pretrained import PretrainedTokenizer
from support import CHECKPOINTS, PARITY, TINY, reversals, task_data, write, write_corpus, write_pairs


@pytest.fixture
def all_is_large(monkeypatch):
    def switch():
        monkeypatch.setattr(stored_split, "LARGE", 0)
        monkeypatch.setattr(corpus, "BLOCK", 300)
        monkeypatch.setattr(stored, "CHUNK", 16)
        monkeypatch.setattr("loky.cpu_count", lambda: 1)  # Starting processes is slow, and has its own test.

    return switch


def seen(task, file, overrides=()):
    """All that training and the user get of the data."""
    with warnings.catch_warnings(record=True, action="always") as warned:
        data = task_data(task, {"training.batch_size": 4, **dict(overrides)}, [file])
        shapes, validation = data.prepare()
    batches = [*validation, *islice(data.training_batches(3, 5), 40)]
    return (
        [{name: values.tolist() for name, values in batch.arrays().items()} for batch in batches],
        (
            shapes,
            data.fingerprints,
            data.fitted,
            data.params.model_dump(),
            data.log.columns,
            data.epoch_steps(),
        ),
        (data.report(), sorted(str(warning.message) for warning in warned)),
    )


def entries():
    return {path.name: (path / "arrays.json").stat().st_mtime_ns for path in prepared_folder().glob("*/")}


@pytest.fixture
def files():
    pairs = [*reversals(150), ("", "lost"), *reversals(3), (reversals(1)[0][0], "other")]
    return {"text": write_corpus("corpus") / "train.txt", "pairs": write_pairs("words.tsv", pairs)}


@pytest.mark.parametrize("task", ["text", "pairs"])
def test_a_first_and_a_second_start_give_what_memory_gives(task, files, all_is_large, monkeypatch):
    wanted = seen(task, files[task])
    assert not prepared_folder().exists()
    all_is_large()
    assert seen(task, files[task]) == wanted
    written = entries()
    monkeypatch.setattr("seqyard.data.cache._draft", None)
    assert seen(task, files[task]) == wanted
    assert written == entries() != {}


@pytest.mark.parametrize("task", ["text", "pairs"])
def test_nothing_stale_or_damaged_is_used(task, files, all_is_large):
    file, unit = Path(files[task]), {"text": "params.unit", "pairs": "params.source_unit"}[task]
    before, stamp = file.read_bytes(), file.stat().st_mtime_ns
    changed = before[:300] + before[300:].replace(b"a", b"b", 1)
    cases = [(before, {}), (changed, {}), (before, {unit: "word"}), (before, {"params.valid_fraction": 0.3})]

    def each():
        for content, overrides in cases:
            file.write_bytes(content)
            os.utime(file, ns=(stamp, stamp))
            yield seen(task, file, overrides)

    wanted = list(each())
    assert all(other != wanted[0] for other in wanted[1:])
    all_is_large()
    assert list(each()) == wanted
    for path in prepared_folder().glob("*/*"):
        if path.name in ("bytes", "ids", "target"):
            os.truncate(path, path.stat().st_size // 2)
    assert list(each()) == wanted


def test_a_plugin_that_has_changed_or_reads_something_else_is_read_again(files, all_is_large, monkeypatch):
    plugin = """
        import os
        from seqyard import read_lines, register

        @register("mine", kind="stream", params={"min_count": 1})
        def input_fn(data_sources, params, training):
            for number, line in enumerate(read_lines(data_sources[0])):
                yield line + os.environ["ENDING"] + " first" * (number == 50)
    """
    all_is_large()
    for word, ending in (("first", " one"), ("second", " one"), ("second", " two")):
        write("plugins/mine.py", plugin.replace("first", word))
        monkeypatch.setenv("ENDING", ending)
        data = task_data("mine", {"training.batch_size": 2}, [files["text"]])
        data.prepare()
        assert {word, ending.strip()} <= set(data.tokenizer.tokens)


@pytest.mark.parametrize(("kind", "item"), [("stream", "line"), ("pairs", "(line, line)")])
def test_rows_that_a_plugins_side_file_excludes_are_never_trained_on(kind, item, all_is_large, monkeypatch):
    plugin = f"""
        from seqyard import read_lines, register

        @register("mine", kind="{kind}", params={{"min_count": 1}})
        def input_fn(data_sources, params, training):
            excluded = set(read_lines("excluded.txt"))
            return ({item} for line in read_lines(data_sources[0]) if line not in excluded)
    """
    write("plugins/mine.py", plugin)
    file = write("rows.txt", "".join(f"row {number}\n" for number in range(1500)))

    def without(row):
        write("excluded.txt", f"row {row}\n")
        return seen("mine", file)

    wanted = [without(1420), without(1100)]
    assert wanted[0] != wanted[1]
    all_is_large()
    assert [without(1420), without(1100)] == wanted
    monkeypatch.setattr("seqyard.data.cache._publish", None)  # What it has yielded before is tokenized once.
    assert without(1420) == wanted[0]


def test_a_file_that_changes_while_it_is_read_is_not_cached(files, all_is_large, monkeypatch):
    file, blocks = files["text"], corpus._blocks

    def edited(lines):
        yield from blocks(lines)
        stamp = file.stat().st_mtime_ns
        file.write_bytes(file.read_bytes().replace(b"cat", b"bat"))
        os.utime(file, ns=(stamp, stamp))

    all_is_large()
    monkeypatch.setattr(corpus, "_blocks", edited)
    with pytest.raises(InputError, match="changed while they were being read"):
        seen("text", file)
    assert not entries()


def test_the_columns_that_a_run_chose_are_part_of_the_key(all_is_large):
    rows = "".join("same,same\n" if n < 1100 else f"left {n},right {n}\n" for n in range(1200))
    file = write("test.csv", "a,b\n" + rows)
    all_is_large()
    for column, last in (("a", "left 1199"), ("b", "right 1199")):
        data = task_data("text", {}, [file])
        data.log.columns = {"column": column}
        assert list(data._split("test").lines())[-1] == last


def test_a_failed_write_leaves_nothing_and_two_writers_make_one_entry():
    cache, calls = Cache.of("key"), []

    def chunks(fails=False):
        calls.append(fails)
        yield {"x": np.arange(3)}
        if fails:
            (prepared_folder() / f"x-{cache.key}.partial/y").symlink_to("/dev/full")
            yield {"y": np.arange(2)}
        yield {"x": np.arange(2)}

    with pytest.raises(InputError, match=r"No space left on device. SEQYARD_CACHE"):
        cache.arrays("x", partial(chunks, fails=True))
    assert not entries()
    write(prepared_folder() / f"x-{cache.key}.partial/x", "left by a kill")
    threads = [threading.Thread(target=cache.arrays, args=("x", chunks)) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert cache.arrays("x", chunks)["x"].tolist() == [0, 1, 2, 0, 1]
    assert (calls, len(entries())) == ([True, False], 1)


def test_an_entry_that_is_long_unused_goes_and_a_cache_that_cannot_be_made_is_done_without(monkeypatch):
    for name in ("old", "used"):
        Cache.of().value(name, list)
    for folder in prepared_folder().glob("*/"):
        os.utime(folder, (0, 0))
    for name in ("used", "new"):
        Cache.of().value(name, list)
    assert sorted(name.split("-")[0] for name in entries()) == ["new", "used"]
    monkeypatch.setenv("SEQYARD_CACHE", str(write("file", "")))
    with pytest.warns(UserWarning, match="held in memory"):
        assert Cache.of().value("x", lambda: [1]) == [1]


@given(
    st.lists(st.text("a é猫\ud800", max_size=6), min_size=1, max_size=9),
    st.floats(0.01, 0.99),
    st.integers(1, 12),
)
def test_a_cut_between_blocks_is_the_cut_of_the_whole_text(lines, fraction, block):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(corpus, "BLOCK", block)
        arrays = Cache().arrays("", lambda: corpus.packed(lines))
    parts = corpus.Text(arrays["bytes"], arrays["blocks"].tolist(), Cache()).cut(fraction)
    text = "\n".join(lines)
    at = round(len(text) * (1 - fraction))
    near = text[at : at + (len(text) - at) // 2]
    gap = next((at + near.index(mark) for mark in "\n " if mark in near), None)
    wanted = (text[:at], text[at:]) if gap is None else (text[:gap], text[gap + 1 :])
    assert [list(part.lines()) for part in parts] == [side.split("\n") for side in wanted]


def test_a_long_text_is_fitted_on_a_sample_and_holds_out_a_bounded_part(all_is_large, monkeypatch):
    all_is_large()
    monkeypatch.setattr(dataset, "_MOST_FITTED", 4000)
    monkeypatch.setattr(dataset, "_MOST_HELD_OUT", 600)
    file = write("words.txt", "".join(f"{number:05}\n" for number in range(10_000)))
    data = task_data("text", {"params.unit": "word", "params.min_count": 1}, [file])
    with pytest.warns(UserWarning, match="unknown"):
        data.prepare()
    known = sorted(int(token) for token in data.tokenizer.tokens if len(token) == 5 and token.isdigit())
    assert 500 < len(known) < 700 and known[-1] > 9800
    assert len(list(data._split("valid").lines())) == pytest.approx(100, abs=1)
    given = task_data("text", {"params.valid_fraction": 0.1}, [file])
    assert len(list(given._split("valid").lines())) == pytest.approx(1000, abs=1)


def test_other_processes_tokenize_as_this_one(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    tokenizer = PretrainedTokenizer(CHECKPOINTS / "bert/tokenizer.json")
    blocks = [f"the [SEP] {'a ' * number}" for number in range(12)]
    found = passes.on_all_cores(partial(corpus.encoded, tokenizer), blocks, len(blocks))
    assert [one["ids"].tolist() for one in found] == [corpus.ids_of(tokenizer, [b]).tolist() for b in blocks]
    assert pickle.loads(pickle.dumps(tokenizer)).split("[SEP]") != ["[SEP]"]


@pytest.mark.parametrize(("most_rows", "most_tokens"), [(7, 60), (64, 2048), (10**9, 9), (1, 10**9)])
def test_batches_by_length_are_those_of_a_plain_loop(most_rows, most_tokens):
    """Runs that were stored before have these batches."""
    lengths, rng, wanted = np.random.default_rng(0).integers(0, 14, (9000, 2)), np.random.default_rng(1), []
    for pool in np.array_split(rng.permutation(9000), 3):
        wanted.append([])
        for row in sorted(pool.tolist(), key=lambda row: (max(lengths[row]), sum(lengths[row]))):
            size = len(wanted[-1])
            if size and (size == most_rows or (size + 1) * max(lengths[row]) > most_tokens):
                wanted.append([])
            wanted[-1].append(row)
    found = by_length(lengths, most_rows, most_tokens, np.random.default_rng(1))
    assert [batch.tolist() for batch in found] == [wanted[at] for at in rng.permutation(len(wanted))]


@pytest.mark.parametrize("task", ["addition", "copy", "parity", "reverse", "sort"])
def test_a_stateless_task_seeks_to_the_batch_that_it_would_have_reached(task):
    data, replayed = task_data(task, {"training.batch_size": 3}), []
    wanted = list(islice(data.training_batches(5), 150, 152))
    np.testing.assert_equal(
        [batch.arrays() for batch in islice(data.resumed_batches(5, 150, replayed.append), 2)],
        [batch.arrays() for batch in wanted],
    )
    assert len(replayed) == 100


@pytest.mark.eager
def test_a_task_that_is_wrongly_called_stateless_is_replayed_and_fails_its_check():
    plugin = PARITY.replace('"parity"', '"counting", stateless=True').replace("(rng)", "(rng, calls=calls)")
    plugin = plugin.replace("        def next", "        calls = []\n        def next")
    plugin = plugin.replace("bits = ", "calls.append(rng.random(len(calls))); bits = ")
    write("plugins/counting.py", plugin)
    data = task_data("counting")
    with pytest.warns(UserWarning, match="depend on those before"):
        found = next(data.training_batches(0, 120))
    np.testing.assert_equal(found.inputs, next(islice(data.training_batches(0), 120, None)).inputs)
    with pytest.raises(InputError, match="stateless=True"):
        seqyard.testing.check_task("counting", overrides=TINY)
