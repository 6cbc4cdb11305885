"""What a command leaves out so that it starts sooner."""

import json
import subprocess
import sys

import pytest

import seqyard
from seqyard.models.compiling import first_calls_untraced
from support import ROOT

STORED = ROOT / "tests/runs"
LOAD = """
import sys
from seqyard.startup import OWNS_PROCESS, load_engine

OWNS_PROCESS.set(True)
load_engine()
print(*sorted({"keras", "matplotlib", "pandas", "scipy", "sklearn"} & set(sys.modules)))
import scipy
"""


def test_a_command_loads_keras_without_its_optional_libraries_which_can_still_be_imported():
    assert subprocess.check_output([sys.executable, "-c", LOAD], text=True) == "keras\n"


@pytest.mark.parametrize("name", ["format-1/attention", "format-2/tagger"])
def test_only_a_small_first_call_goes_without_a_trace(name, monkeypatch):
    then = json.loads((STORED / name / "answers.json").read_text(encoding="utf-8"))
    line, wanted = min(zip(then["lines"], then["answers"], strict=True), key=lambda pair: len(pair[0]))
    run = seqyard.load(STORED / name)

    def trace(*_):
        raise NotImplementedError

    monkeypatch.setattr("seqyard.backend.Compiled.__call__", trace)
    run.call_graphs_through(first_calls_untraced())
    assert run.predict([line]) == [wanted]
    with pytest.raises(NotImplementedError):
        run.predict([line])
    run.call_graphs_through(first_calls_untraced())
    with pytest.raises(NotImplementedError):
        run.predict([line] * 40)
