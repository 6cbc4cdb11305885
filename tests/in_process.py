"""Running a command in this process, where `pytest.mark.eager` spares it the tracing of graphs."""

import warnings
from types import SimpleNamespace

from typer.testing import CliRunner

from seqyard.cli.commands import app


def command(*arguments):
    """What it wrote. Its warnings come first in `stderr`."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as warned:
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    said = "".join(f"warning: {warning.message}\n" for warning in warned)
    return SimpleNamespace(stdout=done.stdout, stderr=said + done.stderr)
