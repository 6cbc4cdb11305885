"""Input past a stated limit is refused by name, within 4 GB."""

import resource

import pytest

import seqyard
from seqyard import InputError, resources
from seqyard.config.yaml_text import read_yaml
from support import PARITY, ROOT, cli, reversals, write, write_pairs

STORED = ROOT / "tests/runs/format-2"


def refused(*arguments, **options):
    cap = 4 * 2**30
    done = cli(*arguments, limits={resource.RLIMIT_AS: cap}, status=2, **options)
    assert "Traceback" not in done.stderr
    return done


def test_a_line_of_a_million_characters():
    write_pairs("words.tsv", [*reversals(5), ("a" * 10**6, "b")])
    message = "words.tsv, line 6: it is too long; the limit is 500,000 characters."
    assert refused("train", "--task", "pairs", "--data", "words.tsv").stderr.endswith(message + "\n")
    done = refused("predict", STORED / "transformer", stdin="ab\n" + "a" * 10**6)
    assert done.stderr == "error: standard input, line 2: it is too long; the limit is 100,000 characters.\n"
    assert done.stdout.count("\n") == 1


def test_the_longest_line_is_counted_without_its_end_or_a_byte_order_mark():
    assert list(seqyard.read_lines(write("a.txt", "\ufeffabc\r\ndef"), longest=3)) == ["abc", "def"]
    for text in ("abcd", "abcd\n", "x\nabc\r\r\rd\n"):
        with pytest.raises(InputError, match="the limit is 3 characters"):
            list(seqyard.read_lines(write("a.txt", text), longest=3))
    with pytest.raises(InputError, match="/dev/zero, line 1: it is too long"):
        next(seqyard.read_lines("/dev/zero", longest=1000))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.units=8000", "the model is too large for memory: it has 256,"),
        ("training.batch_size=1000000000", "batches of 1,000,000,000 need"),
    ],
)
def test_a_run_too_large_for_memory(setting, message, tmp_path):
    assert message in refused("train", "--task", "addition", "--set", setting).stderr
    assert not (tmp_path / "runs").exists()


def test_a_containers_memory_limit_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "CGROUP", tmp_path)
    write("memory.max", "max\n")
    free = resources.spare_memory()
    write("memory.max", f"{free // 2}\n")
    assert resources.spare_memory() < free // 2
    write("plugins/parity.py", PARITY)
    for overrides, message in (
        ({"model.units": 10**6}, "the model is too large for memory"),
        ({"model.layers": 10**6}, "model.layers: should be less than or equal to 1000"),
        ({"params.vocab_size": 2 * 10**9}, "2,000,000,000 tokens or classes, and the limit is 5,000,000"),
        (
            {"params.num_classes": 5 * 10**6},
            "scoring 5,000,000 classes at 400 places of one batch needs 16.0 GB",
        ),
    ):
        write("memory.max", f"{8 * 10**9}\n")
        with pytest.raises(InputError, match=message):
            seqyard.train("parity", overrides=overrides)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task: sort\n" + "#" * 10**6, "too large for a config; the limit is 1,000,000 bytes"),
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "too many values",
        ),
        ("params: &p {again: *p}", "too many values"),
        ("params: " + "[" * 5000, "nested too deeply"),
    ],
    ids=["size", "aliases", "cycle", "depth"],
)
def test_a_config_past_its_limits(text, message):
    with pytest.raises(InputError, match=message):
        read_yaml(write("c.yaml", text))
