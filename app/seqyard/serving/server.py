"""Listening, following an export's versions, and stopping."""

import gc
import ipaddress
import os
import secrets
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import uvicorn

from seqyard.console import print_message
from seqyard.errors import InputError
from seqyard.reporting.web_pages import HostNames
from seqyard.serving.batcher import Batcher
from seqyard.serving.calls import calling, run_graph, warnings_to_calls
from seqyard.serving.connections import Connection
from seqyard.serving.guard import Guard
from seqyard.serving.metrics import Metrics
from seqyard.serving.routes import application
from seqyard.serving.stored import export_at
from seqyard.spelling import option

TOKEN = "SEQYARD_TOKEN"
_LOOK_SECONDS = 1  # Between looks for a new version
_FINISH_SECONDS = 5  # After a signal. TensorFlow takes a few more to exit, and `docker stop` allows 10.


def serve(place: Path, load: Callable[[Path], Any], host: str, port: int, no_token: bool) -> None:
    """Until SIGTERM or SIGINT. `load` opens a run or an export."""
    token, metrics = os.environ.get(TOKEN, "").strip(), Metrics()
    if token and no_token:
        raise InputError(f"{option('no_token', True)} was given, but {TOKEN} is set. Remove one of the two.")
    with _bound(host, port) as listener, warnings_to_calls():
        batcher = Batcher(_warmed(load(place)), metrics.batch.observe)
        address, port = listener.getsockname()[:2]
        is_loopback = ipaddress.ip_address(address).is_loopback
        made = "" if token or no_token or is_loopback else secrets.token_hex(24)
        # Other machines call it by names that it cannot know.
        hosts = HostNames(host) if is_loopback else None
        config = uvicorn.Config(
            Guard(
                application(batcher, metrics, needs_token=bool(token or made)), token or made, hosts, metrics
            ),
            http=Connection,
            ws="none",
            lifespan="off",
            proxy_headers=False,
            log_level="warning",
            access_log=False,
            timeout_graceful_shutdown=_FINISH_SECONDS,
        )
        server = uvicorn.Server(config)
        with _following(place, load, batcher), _stopped_by_signals(server):
            listener.listen(config.backlog)
            _say(_greeting(batcher.run.path, address, port, made))
            server.run([listener])


def _greeting(path: Path, address: str, port: int, made_token: str) -> str:
    url = f"http://[{address}]:{port}/" if ":" in address else f"http://{address}:{port}/"
    if not made_token:
        return f"Serving {path} at {url}"
    # Browsers refuse the address 0.0.0.0.
    page = f"http://localhost:{port}/" if ipaddress.ip_address(address).is_unspecified else url
    return (
        f"Serving {path} at {url}\n"
        "Other machines can reach this address, so each request needs this header:\n"
        f"  Authorization: Bearer {made_token}\n"
        f"To try the model, open {page}#token={made_token}\n"
        f"The token is new at each start. Set {TOKEN} to choose one, "
        f"or give {option('no_token', True)} to let anyone in."
    )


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
            f"cannot serve on {host}:{port}: {cause}. Choose another {option('port')} or {option('host')}."
        ) from None
    return listener


def _warmed(run: Any) -> Any:
    if run.is_export:
        run.model.load_graphs()
    run.call_graphs_through(run_graph)
    with calling(), suppress(Exception):  # A task's own `parse` may refuse this line in any way.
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
        thread.join(_LOOK_SECONDS)  # It may be loading a large model.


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
        print_message(line)
