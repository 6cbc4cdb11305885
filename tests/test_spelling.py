"""A message names a flag within a command, and an argument in Python."""

import ast
import re
import shlex

import pytest

import seqyard
from invoked import invoked
from seqyard import InputError
from seqyard.config.layers import override_layer
from seqyard.spelling import as_flags, set_option
from support import ROOT

PACKAGE = ROOT / "app/seqyard"
# These are only reached from a command, give flags to other programs, or store keys that look like flags.
SPELL_FLAGS = (
    *("cli/", "spelling.py", "experiments/listing.py", "kinds/words/classes.py"),
    *("api/doctor.py", "training/distributed/gpu.py", "reporting/server.py"),
)
STORED_KEYS = {"--vary", "--seeds", "--minutes", "--weights"}


def test_no_message_spells_a_flag_itself():
    found = []
    for file in [*PACKAGE.rglob("*.py"), *ROOT.glob("plugins/*.py")]:
        source = file.read_text("utf-8")
        if "--" not in source or str(file).removeprefix(f"{PACKAGE}/").startswith(SPELL_FLAGS):
            continue
        nodes = list(ast.walk(ast.parse(source)))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = [str(n.value) for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
        found += [
            (file.name, text)
            for text in texts
            if re.search("--[a-z]", text) and text not in STORED_KEYS and not text.startswith("seqyard ")
        ]
    assert not found


def test_one_fault_in_both_spellings():
    with pytest.raises(InputError, match=r"^give --steps or --minutes, not both\.$"):
        invoked("train", "--task=sort", "--steps=1", "--minutes=1")
    with pytest.raises(InputError, match=r"^give `steps` or `minutes`, not both\.$"):
        seqyard.train("sort", steps=1, minutes=1)


@pytest.mark.parametrize("value", ["a b", "it's", "\t", ";", 3, True, ["first name", 2]])
def test_an_advised_setting_can_be_pasted(value):
    values = {"params.source": value}
    assert eval(f"dict({set_option(values)})") == {"overrides": values}
    with as_flags():
        flag, typed = shlex.split(set_option(values))
    assert (flag, override_layer([typed])) == ("--set", {"params": {"source": value}})
