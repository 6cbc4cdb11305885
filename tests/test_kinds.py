"""One suite that every kind of task passes, a kind from outside Seqyard included."""

import ast
import inspect
import json
import pkgutil
import re
from collections import Counter
from contextlib import nullcontext
from importlib import import_module
from itertools import islice
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import seqyard
from seqyard import CheckFailed
from seqyard.api.preview import preview
from seqyard.kinds.registry import KINDS
from seqyard.models.compiling import outputs_of
from seqyard.plugin.discovery import discover
from seqyard.runs.settings import open_data
from seqyard.templates import template
from seqyard.testing import check_task
from seqyard.training.evaluation import Evaluator
from support import (
    CURVES,
    EXPORTS,
    ROOT,
    TINY,
    TINY_LM,
    cli,
    eagerly,
    killed_at,
    outcome,
    slow,
    train_until,
    write,
)

SPREAD = ROOT / "docs/examples/spread.py"
TRANSFORMER = {"name": "transformer", "units": 8, "feed_forward": 8, "encoder_layers": 1, "decoder_layers": 1}
WHOLE = {**CURVES, "model.units": 8}
# Each kind's settings for a tiny run of its template, and two lines that it can answer
CASES = {
    "classify": (WHOLE, ["the soup was not fresh at all", "lovely"]),
    "examples": (TINY, ["3 1 4 1 5", "2"]),
    "forecast": ({**TINY, "training.refit": False}, None),
    "number": (CURVES, ["0.5 -1 2", "3 4"]),
    "pairs": (
        {**CURVES, "model": TRANSFORMER, "params.length_slack": 9, "decoding.beam": 2},
        ["yards", "to"],
    ),
    "series": ({**CURVES, "model.dilations": 2, "model.kernels": 8}, ["0,0.7,1,0.7,0,-0.7", "1 1 -1 -1 1"]),
    "stream": (TINY_LM, ["after 41 comes", "after"]),
    "tag": (WHOLE, ["fly from New York to Oslo", "Lima"]),
}


class Case:
    def __init__(self, kind, folder):
        self.overrides, self.lines = CASES[kind]
        # These take so many steps to validate that tracing is the quicker way.
        self.scope = nullcontext if kind in ("forecast", "pairs", "stream") else eagerly
        self.task, self.plugin = "spread", SPREAD
        if kind != "number":
            self.task, self.plugin = "mine", write(folder / "mine.py", template(kind, "mine"))
        options = {"plugins": self.plugin, "overrides": self.overrides, "quiet": True}
        with self.scope():
            self.run = seqyard.train(self.task, run=folder / "run", steps=3, **options)
        self.data, self.validation = self.prepared()

    def prepared(self, **more):
        data = open_data(self.task, None, (), {**self.overrides, **more}, self.plugin)[1]()
        return data, data.prepare()[1]


@pytest.fixture(scope="module", params=CASES)
def trained(request, tmp_path_factory):
    return Case(request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture
def case(trained):
    with trained.scope():
        yield trained


def contents(batches):
    return [({name: part.tolist() for name, part in b.arrays().items()}, b.continues) for b in batches]


def test_the_suite_covers_every_kind():
    discover(SPREAD)
    assert KINDS.names() == list(CASES)


def test_only_exports_backtests_and_benchmarks_import_a_kind():
    package, own = ROOT / "app/seqyard", {f"seqyard.kinds.{name}" for name in (*CASES, "words")}
    found = {
        file.relative_to(package).parts[:2]
        for file in package.rglob("*.py")
        if "seqyard.kinds." in (text := file.read_text())
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.ImportFrom) and ".".join((node.module or "").split(".")[:3]) in own
    }
    assert {parts for parts in found if parts[0] != "kinds"} == {
        ("export", "edge_cases"),
        ("export", "savedmodel"),
        ("export", "transformers"),
        ("api", "backtest.py"),
        ("experiments", "benchmark"),
        ("reporting", "forecasts.py"),
    }


def built_in_subclasses(base):
    for subclass in base.__subclasses__():
        yield from [subclass] * subclass.__module__.startswith("seqyard.")
        yield from built_in_subclasses(subclass)


@pytest.mark.parametrize("base", [seqyard.Dataset, seqyard.Predictor, seqyard.Preprocessor])
def test_a_base_class_has_no_hook_for_one_kind_and_no_method_that_only_raises(base):
    for module in pkgutil.walk_packages(seqyard.kinds.__path__, "seqyard.kinds."):
        import_module(module.name)
    subclasses = set(built_in_subclasses(base))
    assert len(subclasses) >= 6
    overriders = Counter(name for subclass in subclasses for name in vars(subclass) if name in vars(base))
    single = {name for name, count in overriders.items() if count == 1 and not name.startswith("_")}
    # A run of pairs compiles its whole search, and a forecast's test rows come out of its training file.
    assert single <= {"graphs", "files_of"}
    for node in ast.parse(inspect.getsource(base)).body[0].body:
        if isinstance(node, ast.FunctionDef):
            statements = node.body[1:] if ast.get_docstring(node) else node.body
            assert not (statements and isinstance(statements[0], ast.Raise)), node.name


@pytest.mark.parametrize("name", ["classifier", "forecaster", "gpt2", "tagger", "transformer"])
def test_answering_builds_no_dataset(name, monkeypatch):
    monkeypatch.setattr(seqyard.Dataset, "__init__", lambda *_: pytest.fail("a dataset was built"))
    lines = json.loads((ROOT / f"tests/runs/format-2/{name}/answers.json").read_text("utf-8"))["lines"]
    assert all(seqyard.load(EXPORTS / name).predict(lines))


def test_a_batch_follows_from_the_seed_and_its_position(case):
    epoch = case.data.epoch_steps() or 3
    whole = list(islice(case.data.training_batches(5), 2 * epoch + 3))
    for start in (1, epoch - 1, epoch, 2 * epoch + 1):
        assert contents(islice(case.data.training_batches(5, start), 2)) == contents(whole[start : start + 2])
    assert contents(whole[:1]) != contents(whole[1:2])
    for part in (whole[0].x, whole[0].y, whole[0].weights, whole[0].info):
        assert {len(values) for values in part.values()} <= {len(whole[0])}


def test_validation_depends_on_neither_the_seed_nor_the_batch_size(case):
    other, validation = case.prepared(**{"training.seed": 9, "training.batch_size": 3})
    assert contents(validation) == contents(case.validation) != contents(other.evaluation_batches("test"))
    assert other.fingerprints["valid"] == case.data.fingerprints["valid"]


def test_the_objective_ignores_what_is_not_scored_and_checks_the_rest(case):
    batch, objective = case.validation[0].rows(slice(1)).filled(2), case.run.task.kind.objective(case.data)
    outputs = outputs_of(case.run.model, batch)

    def loss(spoilt_row):
        spoilt = tf.constant(
            np.where((np.arange(2) == spoilt_row)[(..., *[None] * (outputs.ndim - 1))], np.nan, outputs)
        )
        with tf.GradientTape() as tape:
            tape.watch(spoilt)
            found = objective(spoilt, *keras.tree.map_structure(tf.constant, (batch.y, batch.weights)))
        return found.values.numpy(), tape.gradient(found.values, spoilt).numpy(), found.checks

    (values, gradient, checks), (*same, _) = loss(None), loss(1)
    assert values.shape == batch.mask.shape and values[0].sum() > 0 == values[1].sum()
    np.testing.assert_equal(same, [values, gradient])
    assert all(checks.values()) and {"mask_sum", "loss_finite", "loss_non_negative"} <= set(checks)
    assert not loss(0)[2]["loss_finite"]


def test_a_stored_run_gives_its_metrics_again_however_they_are_batched(case):
    run = seqyard.load(case.run.path, plugins=case.plugin)
    wanted = {name: value for name, value in case.run.metrics.items() if not name.endswith("step")}
    evaluate = Evaluator(run.model, case.data, run.settings)
    assert evaluate(case.validation, "valid") == wanted
    scores = run.task.kind.metrics_for(run.task).among(wanted, "score")
    assert len(scores) > 1 and all(
        metric.best and np.isfinite(value)
        for metric, value in scores
        if metric.name not in ("coverage", "bias")
    )
    if not run.model.shapes.carries_state:
        halves = [batch.rows(slice(first, None, 2)) for batch in case.validation for first in (0, 1)]
        again = evaluate([half for half in halves if len(half)], "valid")
        assert [again[metric.name] for metric, _ in scores] == pytest.approx([v for _, v in scores], rel=1e-4)


@pytest.mark.filterwarnings("ignore:line .* reached the length limit")
def test_an_answer_does_not_depend_on_the_other_lines(case):
    assert len(case.run.examples) == 4
    if not case.lines:  # test_forecast.py has the like for a table's other series.
        return
    first, blank, second = case.run.predict([case.lines[0], " ", case.lines[1]])
    assert ([first], blank, [second]) == (
        case.run.predict(case.lines[:1]),
        "",
        case.run.predict(case.lines[1:]),
    )


def test_it_can_be_previewed_and_checked(case):
    given, wanted = case.data.preprocessor.describe(case.validation[0].rows(slice(1)))
    discover(case.plugin)
    shown = preview(case.data, "valid", 1).splitlines()
    assert given.split()[0] in shown[-2] and wanted.split()[0] in shown[-1]
    found = check_task(case.task, plugins=case.plugin, overrides=case.overrides)
    assert {verdict.status for verdict in found} == {"ok"}


@pytest.mark.parametrize("kind", ["classify", slow("forecast"), slow("tag")])
@pytest.mark.eager
def test_a_template_resumes_exactly_and_splits_its_batches(kind):
    write("plugins/mine.py", template(kind, "mine"))
    calm = {"forecast": [], "tag": ["word_dropout"], "classify": ["word_dropout", "input_dropout"]}[kind]

    def train(run, **more):
        overrides = {**WHOLE, "training.checkpoint_every": 2, "training.eval_every": 3, **more}
        return seqyard.train("mine", run=run, steps=6, overrides=overrides, resume=True, quiet=True)

    train("whole")
    with killed_at(6):
        train("run")
    train("run")
    assert outcome("run") == outcome("whole")
    calm = {"training.eval_every": 6, "training.checkpoint_every": 6} | {
        f"model.{name}": 0 for name in ["dropout", *calm]
    }
    one, split = (train(f"by{parts}", **calm, **{"training.accumulate": parts}) for parts in (1, 3))
    assert split.metrics["loss"] == pytest.approx(one.metrics["loss"], rel=1e-3)


@pytest.mark.slow
def test_a_kind_from_a_plugin_learns_with_its_own_loss_and_metric():
    run = train_until(lambda metrics: metrics["mae"] < 0.05, "spread", plugins=SPREAD, run="run")
    assert (run.settings.training.best_metric, run.settings.training.best_is) == ("mae", "lowest")
    answers = cli("predict", "run", "--plugins", SPREAD, stdin="0.5 -1 2\n1 1.5\n").stdout.split()
    assert list(map(float, answers)) == pytest.approx([3, 0.5], abs=0.25)

    metrics = run.evaluate("test")
    batches = run.dataset().evaluation_batches("test")
    errors = np.concatenate([np.array(run.model(batch.features())[0]) - batch.labels for batch in batches])
    wanted = {"step": run.step, "mae": np.abs(errors).mean(), "loss": (errors**2).mean(), "examples": 200}
    assert metrics.pop("mae_interval")[0] < metrics["mae"]
    assert metrics == pytest.approx(wanted, rel=1e-4)

    serve = tf.saved_model.load(run.export("out").path).signatures["serving_default"]
    found = serve(inputs=tf.constant([[[0.5], [-1], [2]]]), seq_length=tf.constant([3]))["predictions"]
    assert f"{found[0]:.2f}" == answers[0]


@pytest.mark.eager
def test_a_kind_from_a_plugin_resumes_exactly_and_splits_its_batches():
    def train(run, **more):
        overrides = {
            "training.checkpoint_every": 4,
            "training.eval_every": 5,
            "training.log_every": 3,
            **more,
        }
        return seqyard.train(
            "spread", plugins=SPREAD, run=run, steps=12, overrides=overrides, resume=True, quiet=True
        )

    whole = train("whole")
    with killed_at(10):
        train("run")
    train("run")
    assert outcome("run") == outcome("whole")
    assert train("split", **{"training.accumulate": 3}).metrics == pytest.approx(whole.metrics, rel=1e-3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ops.square(", "-ops.square(", "'loss_non_negative' failed at step 1"),
        (
            "max(values) - min(values)",
            "np.nan",
            "'loss_finite' failed at step 1.*the label is nan in example 0",
        ),
    ],
)
@pytest.mark.eager
def test_the_assertions_hold_for_its_objective(old, new, message):
    write("plugins/spread.py", SPREAD.read_text().replace(old, new))
    with pytest.raises(CheckFailed, match=re.compile(message, re.DOTALL)):
        seqyard.train("spread", run="run", quiet=True)
    with np.load(Path("run/failures/step-1.npz")) as saved:
        assert saved["y"].shape == (64,)
