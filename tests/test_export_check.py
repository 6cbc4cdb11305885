"""The check of an export on inputs of its own making, and what an export leaves on the disk."""

import json
import resource
import shutil
import zipfile
from pathlib import Path

import pytest
import tensorflow as tf

import seqyard
from seqyard import CheckFailed, InputError
from seqyard.export.edge_cases import edge_cases
from seqyard.export.onnx import handlers
from seqyard.export.onnx.check import OnnxCheck
from seqyard.export.savedmodel import forecast as forecast_export
from seqyard.export.savedmodel import tag_text
from seqyard.export.savedmodel.text import PairText
from seqyard.kinds.graphs import StoredGraphs
from seqyard.models.pretrained import bert
from support import CURVES, EXPORTS, PARITY, ROOT, cli, eagerly, files_in, slow, write

STORED = ROOT / "tests/runs/format-2"
pytestmark = pytest.mark.filterwarnings("ignore:.*(tokens are unknown|length limit|only the first)")


def without_data(name):
    folder = Path(shutil.copytree(STORED / name, name))
    shutil.rmtree(folder / "data")
    return seqyard.load(folder)


def assert_refused(run, message, *arguments, **options):
    with pytest.raises(CheckFailed, match=message) as error:
        run.export("out", *arguments, **options)
    assert error.value.check == "export_agrees"
    assert not list(Path("out").iterdir())


@pytest.mark.parametrize(
    ("name", "lengths"),
    [("bert", [48, 49, 84, 85]), ("tagger", [2048, 2049]), ("classifier", [512, 513, 4096, 4097])],
)
def test_the_lines_lie_on_each_side_of_each_limit(name, lengths):
    run = seqyard.load(STORED / name)
    predictor = run.predictor()
    lines = [case.given for case in edge_cases(predictor, run.settings.decoding, {}).cases()]
    if name == "bert":  # Its windows are of 48 pieces, and overlap by 12.
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(STORED / "bert/tokenizer.json"))
        tokenizer.no_truncation()
        sizes = [[len(tokenizer.encode(line).ids) for line in some] for some in lines]
    else:
        sizes = [[len(line.split()) for line in some] for some in lines]
    assert all([length] in sizes for length in lengths)
    assert [""] in lines and any(len(set(some)) > 3 for some in sizes)
    assert any(predictor.unknown_tokens(some[0])[0] for some in lines)


def count_windows_by_negating(patch):
    ceiling = bert._ceiling
    patch.setattr(bert, "_ceiling", lambda n, by: -(-n // by) if isinstance(by, int) else ceiling(n, by))


@pytest.mark.parametrize("quantize", [None, slow("int8")])
def test_a_division_that_rounds_toward_zero_is_caught_with_no_data(monkeypatch, quantize):
    """As the first release had it: the encoder rounds up by negating, and tf2onnx converts the division."""
    count_windows_by_negating(monkeypatch)
    monkeypatch.delitem(handlers.HANDLERS, "FloorDiv")
    assert_refused(without_data("bert"), "For a line of 49 tokens, ", "onnx", quantize=quantize)


def test_an_encoder_that_negates_is_converted_rightly_and_checked_with_no_data(monkeypatch):
    count_windows_by_negating(monkeypatch)
    export = without_data("bert").export("out", "onnx")
    assert str(export.check) == "16 of 16 answers to made-up inputs are the run's"
    assert "give `data`" in export.notes[0]


def test_the_first_exports_of_an_encoder_refuse_only_long_texts():
    run, export = seqyard.load(STORED / "bert"), seqyard.load(EXPORTS / "bert")
    longest = " ".join("a" * 46)  # With two special tokens, its 48 positions
    assert export.predict(["a b", longest]) == run.predict(["a b", longest])
    with pytest.raises(InputError, match=r"has 49 word pieces.* wrong past 48\. Export the run again"):
        export.predict([f"{longest} a"])


SHIFTED = """
    import keras
    from keras import ops
    from seqyard import SequenceModel, register_model

    @register_model("mine")
    class Mine(SequenceModel):
        def __init__(self, shapes, settings):
            super().__init__(shapes, settings)
            self.table = keras.layers.Embedding(shapes.tokens, shapes.classes)

        def call(self, features, labels=None, state=(), training=False):
            steps = ops.shape(features["inputs"])[1]
            shift = ops.floor_divide(4 - steps, 8)  # 0 in training. It changes no choice.
            logits = self.table(features["inputs"]) + ops.cast(shift, "float32")
            return logits[:, :, None], ()
"""


def test_a_users_model_is_compared_by_its_outputs_where_its_answers_agree(monkeypatch):
    write("plugins/parity.py", PARITY)
    write("plugins/mine.py", SHIFTED)
    with eagerly():
        run = seqyard.train("parity", steps=2, overrides={**CURVES, "model.name": "mine"}, quiet=True)
    assert run.export("right", "onnx").check.share == 1
    monkeypatch.delitem(handlers.HANDLERS, "FloorDiv")
    assert_refused(run, "For inputs of length 5, the model's outputs differ by up to 1", "onnx")


def test_other_tags_from_the_same_outputs_are_a_fault_and_from_tied_ones_are_not(monkeypatch):
    run = without_data("tagger")
    answers = OnnxCheck._answers

    def tied(self, predictor, given):  # As if the export had chosen otherwise from all but the same outputs
        choices, _ = found = answers(self, predictor, given)
        if isinstance(predictor.model, StoredGraphs):
            choices[:] = [(f"{tags} O" if tags else tags, None) for tags, _ in choices]
        return found

    with monkeypatch.context() as patch:
        patch.setattr(OnnxCheck, "_answers", tied)
        assert run.export("tied", "onnx").path.exists()
    monkeypatch.setitem(handlers.HANDLERS, "ArgMax", least_likely)
    assert_refused(run, "the run has .*, and the export", "onnx")


def least_likely(graph, node, *_):
    from tf2onnx.onnx_opset.reduction import ArgMax

    node.type = "ArgMin"
    ArgMax.version_12(graph, node)


def cut_short(patch):
    split = tag_text.split_tensor
    patch.setattr(tag_text, "split_tensor", lambda *given: split(*given)[:, :2048])


def unstripped(patch):
    patch.setattr(PairText, "stripped", staticmethod(lambda texts: texts))


def clipped(patch):
    scores = forecast_export._z_scores
    patch.setattr(forecast_export, "_z_scores", lambda *parts: tf.maximum(scores(*parts), -50.0))


@pytest.mark.parametrize(
    ("name", "fault", "case"),
    [
        ("tagger", cut_short, "a line of 2,049 tokens"),
        ("forecaster", clipped, "a history far below"),
        slow("../format-1/attention", unstripped, "lines of mixed lengths"),
    ],
)
def test_a_saved_model_that_reads_otherwise_is_refused(monkeypatch, name, fault, case):
    fault(monkeypatch)
    assert_refused(seqyard.load(STORED / name), f"For {case}")


def contents(version):
    """Every file's bytes, with the archive unpacked."""
    found = b"".join(files_in(version).values())
    if (version / "model.keras").exists():
        with zipfile.ZipFile(version / "model.keras") as archive:
            found += b"".join(map(archive.read, archive.namelist()))
    return found


def test_an_export_holds_no_path_and_no_example():
    folders = [shutil.copytree(STORED / "classifier", f"secret-folder/{name}") for name in "ab"]
    with eagerly():
        both = seqyard.ensemble(folders, "secret-folder/both")
    found = b"".join(contents(both.export("out", format).path) for format in ("savedmodel", "onnx"))
    first_row = json.loads((STORED / "classifier/run.json").read_text())["columns"]["_first_row"][0]
    for secret in ("secret-folder", str(Path.cwd()), str(ROOT), first_row, "trivial"):
        assert secret.encode() not in found


@pytest.mark.parametrize(("format", "most"), [("savedmodel", 100), ("savedmodel", 10_000), ("onnx", 1000)])
def test_a_full_disk_is_one_line_and_harms_no_earlier_export(format, most):
    shutil.copytree(EXPORTS / "forecaster", "out")
    before, limits = files_in("out"), {resource.RLIMIT_FSIZE: most}
    done = cli("export", STORED / "forecaster", "out", "--format", format, limits=limits, status=2)
    assert done.stderr == "error: cannot export to out: File too large.\n"
    assert files_in("out") == before and [path.name for path in Path("out").iterdir()] == ["1"]
