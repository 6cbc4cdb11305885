"""The Python examples in the docs run as written."""

import re

import seqyard
from support import ROOT, write


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_plugin_page():
    task, model = examples("plugins.md")
    write("plugins/parity.py", task)
    write("plugins/conv.py", model)
    assert seqyard.train("parity", quiet=True).predict(["1 1 0 1"]) == ["1 0 0 1"]
    run = seqyard.train("parity", steps=100, overrides={"model.name": "conv"}, quiet=True)
    assert run.predict(["1", "0"]) == ["1", "0"]


def test_the_python_page(capsys):
    for code in examples("python.md"):
        exec(code, {})
    assert "['-1.2 0.3 7']" in capsys.readouterr().out
