"""Serving TensorBoard."""

import json
import signal
import threading
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from wsgiref.types import WSGIApplication

from werkzeug import Request, Response
from werkzeug.utils import redirect

from seqyard.console import print_message
from seqyard.errors import InputError
from seqyard.kinds.metrics import LOSS
from seqyard.reporting.web_pages import HostNames, why_foreign_page
from seqyard.spelling import option
from seqyard.startup import quiet_imports

# TensorBoard keeps 10 pictures and texts of each tag by default, chosen at random.
_KEPT = "images=100,text=100"


def serve(folder: Path, host: str, port: int | None) -> None:
    """Until a signal ends it. With no `port`, the first free one from 6006."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder of runs.")
    if not folder.exists():
        print_message(f"warning: {folder} does not exist yet; runs will show as they come.")
    with quiet_imports():
        from tensorboard import main_lib, program

        main_lib.global_init()

        def make_server(app: WSGIApplication, flags: Any) -> Any:
            guarded = _guarded(_opening_on_the_loss(app), HostNames(host))
            server = program.create_port_scanning_werkzeug_server(guarded, flags)
            # TensorBoard's own handler raises an exception, which is lost if a request is being accepted.
            signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=server.shutdown).start())
            return server

        board = program.TensorBoard(server_class=make_server)
    flags = [f"--logdir={folder}", f"--host={host}", f"--samples_per_plugin={_KEPT}"]
    board.configure(["tensorboard", *flags, *([] if port is None else [f"--port={port}"])])
    if board.main():
        raise InputError(f"cannot serve on {host}. Choose another {option('port')} or {option('host')}.")


def _guarded(app: WSGIApplication, hosts: HostNames) -> WSGIApplication:
    """The name is checked on any address: TensorBoard has no token, and in a container it listens on all."""

    def guard(environ: dict[str, Any], start_response: Any) -> Any:
        headers = {name.lower(): value for name, value in Request(environ).headers}
        cause = why_foreign_page(headers) or hosts.why_refused(headers)
        return (Response(f"error: {cause}\n", 403) if cause else app)(environ, start_response)

    return guard


def _opening_on_the_loss(app: WSGIApplication) -> WSGIApplication:
    """TensorBoard lists its charts by name, below those that its address pins."""
    pinned = urlencode({"pinnedCards": json.dumps([{"plugin": "scalars", "tag": LOSS.name}])})

    def opening(environ: dict[str, Any], start_response: Any) -> Any:
        request = Request(environ)
        is_first = (
            request.path == "/" and not request.args and "text/html" in request.headers.get("accept", "")
        )
        return (redirect(f"?{pinned}") if is_first else app)(environ, start_response)

    return opening
