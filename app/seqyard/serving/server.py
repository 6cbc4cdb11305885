"""Listening, following an export's versions, and stopping."""

import gc
import ipaddress
import os
import signal
import socket
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import uvicorn

from seqyard.errors import InputError
from seqyard.serving.batcher import Batcher
from seqyard.serving.guard import Metrics
from seqyard.serving.routes import application
from seqyard.serving.stored import export_at

TOKEN = "SEQYARD_TOKEN"
_LOOK_SECONDS = 1  # Between looks for a new version


def serve(place: Path, load: Callable[[Path], Any], host: str, port: int) -> None:
    """Until SIGTERM or SIGINT. `load` opens a run or an export."""
    token, metrics = os.environ.get(TOKEN, "").strip(), Metrics()
    with _bound(host, port) as listener, warnings.catch_warnings():
        run = load(place)
        address, port = listener.getsockname()[:2]
        shown = f"[{address}]" if ":" in address else address
        if not token and not ipaddress.ip_address(address).is_loopback:
            _say(
                f"warning: anyone who can reach this address can use the model. Set {TOKEN} to need a token."
            )
        warnings.filterwarnings("ignore", module=r"seqyard\.")  # They are about single lines of requests.
        batcher = Batcher(_warmed(run), metrics.batch.observe)
        del run  # So that a new version frees this one
        config = uvicorn.Config(application(batcher, metrics, token), log_level="warning", access_log=False)
        server = uvicorn.Server(config)
        with _following(place, load, batcher), _stopped_by_signals(server):
            listener.listen(config.backlog)
            _say(f"Serving {batcher.run.path} at http://{shown}:{port}/")
            server.run([listener])


def _bound(host: str, port: int) -> socket.socket:
    """Before the model is loaded, so that a port in use is reported at once."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        # asyncio turns Nagle's algorithm off only where the protocol is named.
        listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
        except OSError:
            listener.close()
            raise
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is no address")
        raise InputError(
            f"cannot serve on {host}:{port}: {cause}. Choose another --port or --host."
        ) from None
    return listener


def _warmed(run: Any) -> Any:
    if run.model.is_export:
        run.model.load_graphs()
    with suppress(Exception):  # A task's own `parse` may refuse this line in any way.
        run.predict(["1"])
    return run


@contextmanager
def _following(place: Path, load: Callable[[Path], Any], batcher: Batcher) -> Iterator[None]:
    """Answers from an export's newest version once that has loaded. One still being copied is tried again."""
    ended = threading.Event()

    def follow() -> None:
        last_fault = ""
        while not ended.wait(_LOOK_SECONDS * (5 if last_fault else 1)):
            try:
                if (newest := export_at(place)) and newest != batcher.run.path:
                    batcher.run = _warmed(load(newest))
                    gc.collect()
                    _say(f"Now serving {newest}")
                last_fault = ""
            except Exception as error:
                if last_fault != (last_fault := str(error)):
                    _say(f"warning: still serving {batcher.run.path}, as {error}")

    thread = threading.Thread(target=follow, name="seqyard-versions")
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


@contextmanager
def _stopped_by_signals(server: uvicorn.Server) -> Iterator[None]:
    """uvicorn raises a signal again once it has stopped, which would make a clean stop look like a kill."""
    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    before = {n: signal.signal(n, lambda *_: setattr(server, "should_exit", True)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _say(line: str) -> None:
    with suppress(OSError):
        print(line, file=sys.stderr, flush=True)
