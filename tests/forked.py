"""Running `seqyard` in a real process of its own, without the seconds that importing TensorFlow takes."""

import multiprocessing
import os
import resource
import shutil
import signal
import sys
import tempfile
import time
import weakref
from contextlib import nullcontext
from pathlib import Path

# Each process is forked from one that has imported TensorFlow but not started it.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["preloaded", "seqyard.serving.server", "onnxruntime"])
# Python 3.11 does not give that process this one's `sys.path`.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [os.getenv("PYTHONPATH"), str(Path(__file__).parent)])
)


def _main(arguments, streams, folder, environment, limits, scope):
    from seqyard.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(os.open(streams[name], os.O_RDWR | os.O_NOCTTY), number)
        setattr(sys, name, open(number, "w" if number else "r", buffering=1, closefd=False))  # noqa: SIM115
    sys.dont_write_bytecode |= bool(limits)  # Python would leave a cut file, and fail on it from then on.
    for kind, most in limits.items():
        resource.setrlimit(kind, (most, most))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    sys.argv = ["seqyard", *arguments]
    with scope():
        main()


class Forked:
    """A command that has started.

    `environment` is added to this process's, `devices` takes the place of some streams' files, and `limits`
    are those of `ulimit`.
    """

    scope = nullcontext  # The command runs within it.

    def __init__(self, *arguments, stdin="", folder=".", devices=(), limits=(), **environment):
        self._streams = Path(tempfile.mkdtemp(prefix="seqyard-streams-"))
        weakref.finalize(self, shutil.rmtree, self._streams)
        for name, text in (("stdin", stdin), ("stdout", ""), ("stderr", "")):
            Path(self._streams, name).write_bytes(text.encode())
        given = (
            list(map(str, arguments)),
            {path.name: path for path in Path(self._streams).iterdir()} | dict(devices),
            Path(folder).resolve(),
            {**os.environ, **environment},
            dict(limits),
            Forked.scope,
        )
        self.process = PROCESSES.Process(target=_main, args=given)
        self.process.start()

    @property
    def stdout(self):
        return Path(self._streams, "stdout").read_text("utf-8")

    @property
    def stderr(self):
        return Path(self._streams, "stderr").read_text("utf-8")

    def wait_for(self, text):
        """Until standard error holds `text`."""
        while text not in self.stderr:
            assert self.process.is_alive(), self.stderr
            time.sleep(0.02)

    def ended(self, status, seconds=300):
        self.process.join(seconds)
        found = self.process.exitcode
        self.process.kill()
        assert found == status, self.stderr
        return self
