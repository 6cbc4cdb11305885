"""Running `seqyard` in a real process of its own, without the seconds that importing TensorFlow takes."""

import multiprocessing
import os
import signal
import sys
import tempfile
from pathlib import Path

# Each process is forked from one that has imported TensorFlow but not started it.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["keras", "seqyard.cli", "seqyard.training.loop", "seqyard.reporting.board"])


def _main(arguments, streams, folder, environment):
    from seqyard.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(os.open(Path(streams, name), os.O_RDWR), number)
        setattr(sys, name, open(number, "w" if number else "r", buffering=1, closefd=False))  # noqa: SIM115
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv = ["seqyard", *arguments]
    main()


class Forked:
    """A command that has started. `environment` is added to this process's."""

    def __init__(self, *arguments, stdin="", folder=".", **environment):
        self._streams = tempfile.TemporaryDirectory()
        for name, text in (("stdin", stdin), ("stdout", ""), ("stderr", "")):
            Path(self._streams.name, name).write_bytes(text.encode())
        given = (
            list(map(str, arguments)),
            self._streams.name,
            Path(folder).resolve(),
            {**os.environ, **environment},
        )
        self.process = PROCESSES.Process(target=_main, args=given)
        self.process.start()

    @property
    def stdout(self):
        return Path(self._streams.name, "stdout").read_text("utf-8")

    @property
    def stderr(self):
        return Path(self._streams.name, "stderr").read_text("utf-8")

    def ended(self, status, seconds=300):
        self.process.join(seconds)
        found = self.process.exitcode
        self.process.kill()
        assert found == status, self.stderr
        return self
