"""Running a command within the test's own process, where it can be eager."""

import warnings
from types import SimpleNamespace

from typer.testing import CliRunner

from seqyard.cli.commands import app


def invoked(*arguments):
    """The result, with `stdout` and `stderr`. An error is raised, and not turned into a status."""
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return done


def command(*arguments):
    """The same, with its warnings at the start of `stderr`."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as warned:
        done = invoked(*arguments)
    said = "".join(f"warning: {warning.message}\n" for warning in warned)
    return SimpleNamespace(stdout=done.stdout, stderr=said + done.stderr)
