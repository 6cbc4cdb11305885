"""ONNX exports, against their runs and the answers that were stored with those."""

import json
import shutil
import subprocess
import sys
from contextlib import nullcontext
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import seqyard
from seqyard import CheckFailed, InputError
from seqyard.export.onnx import check, int8, writer
from seqyard.export.onnx.operators import MICROSOFT
from seqyard.kinds.registry import KINDS
from seqyard.serving.model import _Session
from seqyard.serving.stored import FORMAT, GraphNames
from support import (
    COMMAND,
    CURVES,
    EXAMPLE_DATA,
    EXPORTS,
    PARITY,
    PLAIN,
    ROOT,
    TINY_PAIRS,
    cli,
    eagerly,
    is_sure,
    slow,
    train_until,
    write,
    write_pairs,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*(tokens are unknown|length limit)")
STORED = ROOT / "tests/runs"
ENGINES = {"onnxruntime", "keras", "tensorflow", "jax", "tensorboard"}
QUICK = {"attention", "pointer", "act", "column_transformer", "forecaster", "tagger"}


def lines_of(folder):
    return json.loads((folder / "answers.json").read_text("utf-8"))["lines"]


def assert_alike(export, run, lines, **options):
    if run.forecasts:
        found, wanted = ([row.split(",") for row in one.predict(lines)[1:]] for one in (export, run))
        assert [row[0] for row in found] == [row[0] for row in wanted]
        np.testing.assert_allclose(*(np.array(rows)[:, 1:].astype(float) for rows in (found, wanted)), 1e-4)
        return
    options = {"nbest": 3, **options} if run.has_alternatives else {}
    for found, wanted in zip(export.answers(lines, **options), run.answers(lines, **options), strict=True):
        assert [answer.text for answer in found] == [answer.text for answer in wanted]
        assert [answer.score for answer in found] == pytest.approx([a.score for a in wanted], abs=1e-3)
    if run.generates:
        lines = [*lines, " ".join(lines * 40)]  # Longer than any of these models' states
        assert export.score(lines) == pytest.approx(run.score(lines), rel=1e-4)
        assert export.generate(lines[0], tokens=70, seed=1) == run.generate(lines[0], tokens=70, seed=1)


@pytest.mark.parametrize(
    "name",
    [
        name if folder.name in QUICK or name == "format-2/lstm_lm" else slow(name)
        for folder in sorted(STORED.glob("*/*"))
        for name in [str(folder.relative_to(STORED))]
    ],
)
def test_every_model_answers_as_its_run(name, monkeypatch):
    def every_answer(cases, answer):  # The check leaves out a case that the run refuses, which hides a fault.
        return [(case, answer(case.given)) for case in cases]

    monkeypatch.setattr(check, "run_answers", every_answer)
    run = seqyard.load(STORED / name)
    export = run.export("out", "onnx")
    assert export.check.edge_same == export.check.edge_answers >= 6
    with nullcontext() if run.generates else eagerly():
        assert_alike(seqyard.load(export.path), run, lines_of(STORED / name))


ANSWER = """
import json, sys
import seqyard
found = [seqyard.load(folder).predict(lines) for folder, lines in json.load(sys.stdin)]
print(json.dumps([found, list(sys.modules)]))
"""


def test_stored_exports_answer_as_their_runs_did_and_import_no_engine():
    """Add a folder for each new format. Never regenerate one that has been released."""
    folders = sorted(EXPORTS.parent.glob("*/*"))
    runs = [max(STORED.glob(f"*/{folder.name}")) for folder in folders]
    jobs = json.dumps([(str(folder), lines_of(run)) for folder, run in zip(folders, runs, strict=True)])
    done = subprocess.run([sys.executable, "-c", ANSWER], input=jobs, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    answers, imported = json.loads(done.stdout)
    for folder, run, found in zip(folders, runs, answers, strict=True):
        found = [row.split(",")[0] for row in found[1:]] if run.name == "forecaster" else found
        assert found == json.loads((run / "answers.json").read_text("utf-8"))["answers"], folder
    assert set(imported) & ENGINES == {"onnxruntime"}


def test_the_present_format_has_a_stored_export_of_every_kind():
    manifests = [json.loads(file.read_text()) for file in EXPORTS.parent.glob("*/*/1/export.json")]
    assert {one["shapes"]["kind"] for one in manifests if one["format"] == FORMAT} == set(KINDS.names())


def test_the_command_answers_from_an_export_with_no_engine():
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "predict", EXPORTS / "transformer"]
    done = subprocess.run(command, input="ab", capture_output=True, text=True)
    assert done.stdout == "B A\n"
    assert {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()} & ENGINES == {"onnxruntime"}


@pytest.mark.parametrize("format", ["format-1", "format-3"])  # The search has moved out of the graphs.
def test_a_transformers_export_takes_any_beam(format):
    folder = STORED / "format-2/transformer"
    lines = [*lines_of(folder), "", "a"]
    with eagerly():
        assert_alike(
            seqyard.load(EXPORTS.parent / format / "transformer"),
            seqyard.load(folder),
            lines,
            beam=7,
            nbest=7,
        )


@pytest.mark.slow
def test_copying_and_the_commands_report():
    pairs = write_pairs("words.tsv", [(f"say w{n} now", f"w{n}") for n in range(150)])
    params = {"source_unit": "word", "target_unit": "word", "min_count": 2}
    overrides = {**TINY_PAIRS, "training.label_smoothing": 0, "model.copying": True, "params": params}
    run = train_until(is_sure, "pairs", data=pairs, overrides=overrides)
    said = cli("export", run.path, "out", "--format", "onnx")
    count = run.metrics["examples"]
    assert f"{count} of {count} validation answers are the run's (100.00%)" in said.stdout
    assert "sequence_error: 0.0000 for the run, 0.0000 for the export (+0.0000)" in said.stdout
    assert not said.stderr
    assert seqyard.load("out").predict(["say 한글 now", "say new now"]) == ["한글", "new"]
    assert str(Path.cwd()) not in Path("out/1/export.json").read_text()


def test_int8_is_smaller_and_near_and_an_export_that_disagrees_is_not_written(monkeypatch):
    with eagerly():
        run = seqyard.train("classify", data=EXAMPLE_DATA["classify"], steps=8, overrides=CURVES, quiet=True)
    convert, kept = writer.convert, {}

    def convert_once(model, graphs):
        kept.update(kept or convert(model, graphs))
        return {name: one._replace(proto=deepcopy(one.proto)) for name, one in kept.items()}

    monkeypatch.setattr(writer, "convert", convert_once)
    exact, small = run.export("out", "onnx"), run.export("out", "onnx", quantize="int8")
    assert (small.path / "weights.bin").stat().st_size < 0.35 * (exact.path / "weights.bin").stat().st_size
    lines = ["my parcel is late", "refund please", "I cannot log in to my account since the update"]
    found, wanted = (list(seqyard.load(place).answers(lines)) for place in ("out", "out/1"))
    assert [best.score for best, *_ in found] == pytest.approx([best.score for best, *_ in wanted], abs=0.05)
    assert found != wanted
    assert small.check.share > 0.9
    # Longer than a block, with an ending unlike the rest
    long = [" ".join(lines * count) + " invoice" * 600 for count in (230, 600)]
    assert_alike(seqyard.load(exact.path), run, [lines[0], *long])

    rounded = int8._rounded
    monkeypatch.setattr(int8, "_rounded", lambda values, axis: rounded(3 * values, axis))
    with pytest.raises(CheckFailed, match=r"int8's numbers differ .* without `quantize`"):
        run.export("out", "onnx", quantize="int8")

    save = writer.save_graphs

    def damaged(protos, folder):
        for tensor in protos["predicted"].graph.initializer:
            if tensor.data_type == TensorProto.FLOAT and len(tensor.dims) == 2:
                tensor.raw_data = (numpy_helper.to_array(tensor) * np.float32(1.1)).tobytes()
        save(protos, folder)

    monkeypatch.setattr(writer, "save_graphs", damaged)
    with pytest.raises(CheckFailed, match="disagrees with its run"):
        run.export("out", "onnx")
    assert sorted(path.name for path in Path("out").iterdir()) == ["1", "2"]


@pytest.mark.parametrize("in_blocks", [False, True])
def test_an_int8_product_is_near_the_true_one_whatever_the_other_rows(in_blocks):
    rng = np.random.default_rng(0)
    kernel, bias, x = (rng.normal(size=shape).astype("f") for shape in ((80, 64), 80, (5, 64)))
    x[1], x[2] = 0, 1000 * x[2]
    x[3], x[4], kernel[0], kernel[1] = 1, -1, 1, -1  # Sums of the largest bytes would overflow 16 bits.
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None])] for name in "xy")
    weights = [numpy_helper.from_array(kernel, "kernel"), numpy_helper.from_array(bias, "bias")]
    node = helper.make_node("Gemm", ["x", "kernel", "bias"], ["y"], transB=1)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(MICROSOFT, 1)]
    graph = helper.make_graph([node], "product", *ends, weights)
    proto = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    int8.quantize(proto, in_blocks)
    Path("product.onnx").write_bytes(proto.SerializeToString())
    product = _Session(Path("product.onnx"), GraphNames(arguments=["x"], results="y"))
    found = product(x)
    assert (np.abs(found - x @ kernel.T - bias) <= 0.12 * np.abs(x).max(1, keepdims=True)).all()
    np.testing.assert_array_equal(product(x[:1]), found[:1])


def test_a_plugins_task_and_model_need_no_plugin_to_answer():
    write("plugins/parity.py", PARITY.replace('"parity"', '"mine"'))
    write("plugins/models.py", PLAIN)
    with eagerly():
        run = seqyard.train("mine", steps=5, overrides={**CURVES, "model.name": "flat"}, quiet=True)
    run.export("out", "onnx")
    shutil.rmtree("plugins")
    assert_alike(seqyard.load("out"), run, ["1 0 1 1", "0 1", "1 1 1 1"])
    with pytest.raises(InputError, match="line 1"):
        seqyard.load("out").predict(["1 0 1 1 1"])


@pytest.mark.parametrize("name", ["weights.bin", "turn.onnx", "export.json", "vocabulary.json"])
@pytest.mark.parametrize("fault", ["missing", "cut"])
def test_a_damaged_export_names_its_file(name, fault):
    file = Path(shutil.copytree(EXPORTS / "transformer", "out"), "1", name)
    file.unlink() if fault == "missing" else file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(InputError, match=name):
        seqyard.load("out")


def test_what_an_export_cannot_do():
    export = seqyard.load(EXPORTS / "tagger")
    for call in (export.evaluate, lambda: export.export("again")):
        with pytest.raises(InputError, match="is an export, and only a run can be"):
            call()
    assert "is for --format onnx" in cli("export", "none", "out", "--quantize", "int8", status=2).stderr


MISTAKEN = """
import contextlib, json, sys
from seqyard.cli import main
for arguments in json.load(sys.stdin):
    sys.argv = ["seqyard", *arguments]
    with contextlib.suppress(SystemExit):
        main()
    assert not {"keras", "tensorflow"} & set(sys.modules), arguments
"""


def test_a_mistake_is_reported_before_an_engine_is_loaded():
    commands, causes = zip(
        (["predict", STORED / "format-2/tagger", "--input", "none.txt"], "none.txt"),
        (["score", STORED / "format-2/gpt2", "--input", "none.txt"], "none.txt"),
        (["evaluate", STORED / "format-2/tagger", "--data", "none.txt"], "none.txt"),
        (["train", "--task", "pairs", "--data", "none.txt"], "none.txt"),
        (["train", "--task", "nothing"], "nothing"),
        (["check", "--task", "nothing"], "nothing"),
        (["preview", "--task", "tag", "--data", "none.txt"], "none.txt"),
        (["serve", "nowhere", "--port", "0"], "nowhere"),
        strict=True,
    )
    given = json.dumps(commands, default=str)
    done = subprocess.run([sys.executable, "-c", MISTAKEN], input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for error, cause in zip(done.stderr.splitlines(), causes, strict=True):
        assert error.startswith("error: ") and cause in error


@pytest.mark.parametrize(("command", "name"), [("predict", "tagger"), ("score", "gpt2")])
def test_an_open_pipe_gets_each_answer_as_its_line_arrives(command, name):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        ["timeout", "100", *COMMAND, command, EXPORTS / name, "--json"], **pipes
    ) as process:
        for line in ("to rome", "from paris to oslo"):
            print(line, file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["input"] == line
    assert process.returncode == 0


def test_the_short_flag_for_help():
    assert "--quantize" in cli("export", "-h").stdout


def test_a_table_may_be_named_from_the_home_folder(monkeypatch):
    then = json.loads((STORED / "format-2/forecaster/answers.json").read_text("utf-8"))
    monkeypatch.setenv("HOME", str(write("home/t.csv", "\n".join(then["lines"])).parent.resolve()))
    rows = cli("predict", EXPORTS / "forecaster", "--input=~/t.csv").stdout.splitlines()[1:]
    assert [row.split(",")[0] for row in rows] == then["answers"]
