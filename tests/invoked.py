"""Running a command within the test's own process, where it can be eager."""

from typer.testing import CliRunner

from seqyard.cli.commands import app


def invoked(*arguments):
    """The result, with `stdout` and `stderr`. An error is raised, and not turned into a status."""
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return done
