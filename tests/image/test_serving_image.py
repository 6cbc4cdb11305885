"""The small variant. `make test-image VARIANT=serve` runs it."""

import json
import shlex

import pytest

from engines import run
from support import ROOT

pytestmark = pytest.mark.parametrize("engine", ["serve"], indirect=True)
FREE_PORT = 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
EXPORTS = {"volumes": {ROOT / "tests/exports/format-1": "/workspace/served"}}


def test_it_is_small_and_says_why_it_cannot_train(engine):
    megabytes = (
        int(run(engine, "-c", "du -smx / 2> /dev/null | cut -f1", program="sh", user="0").stdout) * 1.049
    )
    print(f"{megabytes:.0f} MB")
    assert megabytes < 500
    assert "answers only from ONNX exports" in run(engine, "train", "--task=addition", status=2).stderr


@pytest.mark.parametrize("name", ["transformer", "tagger", "gpt2"])
def test_it_answers(engine, name):
    then = json.loads((ROOT / f"tests/runs/format-2/{name}/answers.json").read_text())
    found = run(engine, "predict", f"served/{name}", stdin="\n".join(then["lines"]), **EXPORTS)
    assert found.stdout.splitlines() == then["answers"]


def test_the_health_check_passes_only_while_it_serves(engine):
    script = f"""
        export SEQYARD_HEALTH_PORT=$(python -c '{FREE_PORT}')
        healthy() {{ {shlex.join(engine.health_check)} 2> /dev/null; }}
        healthy; echo before $?
        seqyard serve served/forecaster --port $SEQYARD_HEALTH_PORT & server=$!
        until healthy; do kill -0 $server || exit 1; sleep 0.2; done
        kill $server; wait $server; echo stopped $?
    """
    assert run(engine, "-c", script, program="sh", **EXPORTS).stdout == "before 1\nstopped 0\n"
