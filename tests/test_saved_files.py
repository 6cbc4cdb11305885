"""A file as people really save it gives the clean file's training data, or a message with its line."""

import codecs
import os
import unicodedata
from pathlib import Path

import pytest

import seqyard
from seqyard import InputError
from seqyard.runs.assets import asset_checksums, load_assets, save_assets
from support import ROOT, cli, reversals, task_data, write, write_pairs

STORED = ROOT / "tests/runs/format-2"
PAIRS = [*reversals(30), ("été", "É T É"), ("nan", "null"), ("<s>", "<unk>"), ('say "a', 'b", c; d')]


def table(separator="\t", quoted=False):
    def cell(text):
        return '"' + text.replace('"', '""') + '"' if quoted else text

    return "".join(f"{cell(source)}{separator}{cell(target)}\n" for source, target in PAIRS)


def prepared(task, name, content, **params):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    data = task_data(task, {"params": params, "training.batch_size": 1}, [name])
    data.prepare()
    return data


def what_is_learned(data):
    batch = next(data.training_batches(0))
    tokens = {name: tokenizer.vocabulary.tokens for name, tokenizer in data.tokenizers.items()}
    return data.fingerprints, tokens, batch.inputs.tolist(), batch.labels.tolist()


ANY_FILE = {
    "byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "bare carriage returns": lambda text: text.replace("\n", "\r"),
    "no last newline": lambda text: text[:-1],
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
}
TABLES = {
    "blank rows": ("a.tsv", "\n \t \n" + table().replace("\n", "\n\t\n\n"), {}),
    "header": ("a.tsv", "Source\tTARGET\n" + table(), {}),
    "stated header": ("a.tsv", "French\tSounds\n" + table(), {"header": True}),
    "quoted": ("a.csv", table(",", quoted=True), {}),
    "semicolons": ("TRAIN.CSV", "source;target\n" + table(";", quoted=True), {}),
    "cp1252": ("a.tsv", table().encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16": ("a.txt", table().encode("utf-16"), {"encoding": "utf-16"}),
    **{name: ("a.tsv", save(table()), {}) for name, save in ANY_FILE.items()},
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", TABLES)
def test_a_table_gives_the_clean_files_pairs(form):
    name, content, params = TABLES[form]
    clean = prepared("pairs", "clean.tsv", table())
    assert list(seqyard.read_pairs(["clean.tsv"])) == PAIRS
    assert what_is_learned(prepared("pairs", name, content, **params)) == what_is_learned(clean)


@pytest.mark.parametrize("form", ANY_FILE)
@pytest.mark.filterwarnings("ignore:.*tokens are unknown")
def test_running_text_gives_the_clean_files_stream(form):
    clean = prepared("text", "clean.txt", table())
    assert what_is_learned(prepared("text", "OTHER.TXT", ANY_FILE[form](table()))) == what_is_learned(clean)


@pytest.mark.parametrize("odd", ["\u2028", "\u0085", "\r", "\u00a0", "\0", "\x0c", "\x1c"], ids=ascii)
@pytest.mark.parametrize("unit", ["char", "word", "subword"])
@pytest.mark.filterwarnings("ignore:.*are in training too", "ignore:.*tokens are unknown")
def test_an_odd_character_shifts_no_pair_and_the_vocabulary_reloads(odd, unit, tmp_path):
    pairs = [("ab", "B A"), (f"a{odd}b", "ONE"), ("two", f"C{odd}D"), *reversals(20, seed=1)]
    for split in ("train", "valid"):
        for side, suffix in enumerate(("src", "tgt")):
            Path(f"{split}.{suffix}").write_bytes("".join(pair[side] + "\n" for pair in pairs).encode())
    assert list(seqyard.read_pairs(["train.src", "train.tgt"])) == pairs
    data = task_data("pairs", {"params.source_unit": unit, "params.target_unit": unit}, ["."])
    assert sorted(pair for batch in data.prepare()[1] for pair in batch.pairs) == sorted(pairs)
    save_assets(tmp_path, data.tokenizers, {})
    for side, (name, reloaded) in enumerate(
        load_assets(tmp_path, asset_checksums(tmp_path)).tokenizers.items()
    ):
        tokens = reloaded.splitter.split(pairs[1 + side][side])
        assert tokens == data.tokenizers[name].splitter.split(pairs[1 + side][side])
        assert reloaded.vocabulary.tokens == data.tokenizers[name].vocabulary.tokens
        assert unit != "char" or reloaded.vocabulary.decode(reloaded.vocabulary.encode(tokens))[1] == odd


@pytest.mark.parametrize(
    ("task", "name", "content", "message"),
    [
        (
            "pairs",
            "a.tsv",
            table().encode("cp1252"),
            r"a\.tsv, line 31: .*0xe9.*overrides={'params\.encoding': 'cp1252'}",
        ),
        ("text", "a.txt", table().encode("utf-16"), r"a\.txt, line 1: .*not utf-8.*encoding': 'utf-16"),
        (
            "pairs",
            "a.csv",
            "My words;\n" + table(";", True),
            r"a\.csv, line 1: only one cell is filled.*title",
        ),
        ("pairs", "a.tsv", table() + "alone\n", r"a\.tsv, line 35: found 1 column"),
        (
            "pairs",
            "a.jsonl",
            '["a", "b"]\n["\\ud83d", "c"]',
            r"a\.jsonl, line 2: '\\ud83d' .*half of a character",
        ),
        ("pairs", "a.tsv", "", r"a\.tsv\) has no pairs"),
        ("text", "a.txt", "\n \n", r"has no text \(.*a\.txt\)"),
        ("text", "a.txt", "Too short.\n" * 2, r"need 33 tokens, and there are 20"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 8 else "",
)
def test_an_ambiguous_file_is_named_with_its_line_and_the_cause(task, name, content, message):
    with pytest.raises(InputError, match=message):
        prepared(task, name, content)


def test_a_first_row_that_may_be_a_header_is_a_question():
    with pytest.raises(InputError, match=r"line 1: 'French', 'Sounds' could be a pair.*params\.header"):
        prepared("pairs", "a.tsv", "French\tSounds\n" + table())


@pytest.mark.filterwarnings("ignore:.*tokens are unknown")
def test_a_word_seen_only_in_validation_is_unknown_to_training():
    write("text/train.txt", "a b nan null <s>\n" * 9)
    write("text/valid.txt", "a zebra <unk> nan\n")
    data = task_data("ptb", {"training.batch_size": 1}, ["text"])
    (batch,) = data.prepare()[1]
    assert data.tokenizer.decode(batch.labels[batch.mask > 0]) == ["<unk>", "<unk>", "nan", "<eos>"]
    assert set(data.tokenizer.tokens) == {"a", "b", "nan", "null", "<s>", "<eos>", "<unk>"}


@pytest.mark.slow
def test_chinese_under_an_ascii_locale_and_input_in_another_encoding():
    plain = {**os.environ, "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    run = STORED / "lstm_lm"
    assert (
        cli("generate", run, "--prompt", "a 猫", "--tokens", 1, "--temperature", 0, env=plain).stdout
        == "a 猫 sleeps\n"
    )
    Path("in.txt").write_bytes("the cat\n\na 猫".encode("shift_jis"))
    done = cli("predict", run, "--input", "in.txt", status=2)
    assert "in.txt, line 3" in done.stderr and "--encoding" in done.stderr
    done = cli("predict", run, "--input", "in.txt", "--encoding", "shift_jis", "--json", env=plain)
    assert done.stdout.splitlines()[2] == '{"input": "a 猫", "answer": "sleeps"}'


def test_fewer_pairs_than_a_batch_make_one_small_batch():
    data = task_data("pairs", data=[write_pairs("a.tsv", reversals(3))])
    data.prepare()
    assert (data.epoch_steps(), len(next(data.training_batches(0)))) == (1, 2)
