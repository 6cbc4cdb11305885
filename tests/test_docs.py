"""The Python examples in the docs run as written."""

import re

import pytest

import seqyard
from seqyard.plugin.discovery import discover
from seqyard.testing import check_task
from support import CURVES, ROOT, TINY, train_until, write


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_plugin_page():
    task, model, *_ = examples("plugins.md")
    write("plugins/odd.py", task)
    write("plugins/conv.py", model)
    run = seqyard.train("odd", steps=2, overrides={**CURVES, "model.name": "conv"}, quiet=True)
    assert (run.settings.model["filters"], len(run.predict(["3 1 4"])[0].split())) == (32, 3)


@pytest.mark.slow
def test_the_plugin_pages_task_is_learnt():
    write("plugins/odd.py", examples("plugins.md")[0])
    assert seqyard.train("odd", quiet=True).predict(["3 1 4 1"]) == ["1 0 0 1"]


@pytest.mark.slow
def test_the_python_page(capsys):
    for code in examples("python.md"):
        exec(code, {})
    assert "['-1.2 0.3 7']" in capsys.readouterr().out


def test_the_tf1_page():
    (code,) = examples("tf1.md")
    write("plugins/signs.py", code)
    assert {verdict.status for verdict in check_task("signs")} == {"ok"}
    run = train_until(lambda metrics: metrics["token_accuracy"] > 0.97, "signs", overrides=TINY)
    assert run.predict(["1.5 -2 -1 3"]) == ["1 0 0 1"]

    write("plugins/signs.py", code.replace("import tensorflow.compat.v1 as tf ", "import tensorflow as tf"))
    with pytest.raises(seqyard.InputError) as error:
        seqyard.train("signs")
    assert str(error.value).split("train batch 1: ")[1] in (ROOT / "docs/tf1.md").read_text()


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("tf.train.string_input_producer", "tf.train.string_input_producer is TensorFlow 1's"),
        ("tf.contrib.slim", "tf.contrib is gone"),
        ("tf.compat.v1.contrib", "tf.contrib is gone"),
        ("tf.nonsense", "AttributeError: module 'tensorflow' has no attribute 'nonsense'"),
    ],
)
def test_an_old_name_at_import(line, advice):
    write("plugins/old.py", f"import tensorflow as tf\n{line}\n")
    with pytest.warns(UserWarning, match=rf"old\.py:2: {advice}"):
        discover()


def test_every_link_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(
            r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            headings = (
                re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else [""]
            )
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings], (
                page.name,
                anchor,
            )
