"""No library that Seqyard uses reports to its makers."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import EXPORTS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems keep a user's cache elsewhere")


def python(program):
    """What it prints, in a new home and with none of the settings that this process's `seqyard` has made."""
    inherited = {name: value for name, value in os.environ.items() if name in ("PATH", "PYTHONPATH")}
    environment = inherited | {"HOME": str(Path.cwd())}
    return subprocess.check_output([sys.executable, "-c", program], env=environment, text=True, timeout=300)


def test_answering_from_an_export_leaves_nothing_in_the_home_folder():
    python(f"import seqyard; seqyard.load({str(EXPORTS / 'tagger')!r}).predict(['to Oslo'])")
    assert list(Path.cwd().iterdir()) == []


def test_hugging_faces_telemetry_is_off():
    program = "import seqyard; from huggingface_hub import constants as c; print(c.HF_HUB_DISABLE_TELEMETRY)"
    assert python(program) == "True\n"
