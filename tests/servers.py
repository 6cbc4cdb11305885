"""A real `seqyard serve` or `seqyard board` on a free port of the loopback address."""

import json
import os
import re
import socket
import subprocess
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from forked import Forked
from support import COMMAND


class Server:
    def __init__(self, process):
        self.process = process
        first = process.stderr.readline()
        assert " at http://" in first, first + process.stderr.read()
        self.address = first.split()[-1]
        self.port = int(self.address.strip("/").rpartition(":")[2])

    def connection(self):
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=100))

    def ask(self, path, body=None, **headers):
        """The status, and the body as JSON if it is that."""
        with self.connection() as connection:
            sent = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, sent, headers)
            response = connection.getresponse()
            text = response.read().decode()
        return response.status, json.loads(text) if "json" in response.headers["content-type"] else text

    def outputs(self, path, inputs, **options):
        status, found = self.ask(path, {"inputs": inputs, **options})
        assert status == 200, found
        return found["outputs"]

    def sent(self, data):
        """A connection on which these bytes have been sent."""
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=100)
        connection.sendall(data)
        return connection

    def metric(self, name):
        found = re.search(rf"^{re.escape(name)} (.*)", self.ask("/metrics")[1], re.MULTILINE)
        return float(found[1]) if found else 0.0

    def wait_for(self, name, holds):
        for _ in range(5000):
            if holds(self.metric(name)):
                return
            time.sleep(0.01)
        raise AssertionError(f"{name} stays at {self.metric(name)}")


@contextmanager
def started(*arguments, fork=True, **environment):
    """A command that serves until the scope ends, as a `Popen`.

    A fork starts sooner, but skips what an interpreter does as it exits, and has only `stderr`.
    """
    if not fork:
        options = {"stderr": subprocess.PIPE, "text": True, "env": os.environ | environment}
        with subprocess.Popen([*COMMAND, *map(str, arguments)], **options) as process:
            try:
                yield process
            finally:
                process.terminate()
                try:
                    assert process.wait(60) == 0
                finally:
                    process.kill()
        return
    with TemporaryDirectory() as folder:
        os.mkfifo(pipe := Path(folder, "stderr"))
        command = Forked(*arguments, devices={"stderr": pipe}, **environment)
        with pipe.open() as stderr:
            try:
                yield SimpleNamespace(stderr=stderr)
            finally:
                command.process.terminate()
                command.ended(0, 60)


@contextmanager
def serving(place, *options, **more):
    with started("serve", place, "--port", 0, *options, **more) as process:
        yield Server(process)
