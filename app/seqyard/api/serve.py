"""`seqyard.serve`."""

from os import PathLike
from pathlib import Path

from seqyard.api.load import load
from seqyard.api.run import Run
from seqyard.config.layers import Overrides
from seqyard.errors import InputError
from seqyard.kinds.answer_options import require_options
from seqyard.plugin.discovery import Paths
from seqyard.runs.checkpoints import Which
from seqyard.runs.settings import changed
from seqyard.startup import require_extra


def serve(
    run: str | PathLike[str],
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    no_token: bool = False,
    min_probability: float | None = None,
    plugins: Paths = (),
    checkpoint: Which = "best",
    overrides: Overrides = (),
) -> None:
    """Answers over HTTP from a run or an ONNX export, until SIGTERM or SIGINT. Port 0 is any free one.

    If `SEQYARD_TOKEN` is set, requests need it as a bearer token. Otherwise, on an address that other
    machines can reach, a token is made and printed, unless `no_token`. `min_probability` is for the
    requests that give none. The last three are as for `load`.
    """
    require_extra("serve", "serving", "fastapi", "uvicorn", "prometheus_client")
    if not 0 <= port <= 65535:
        raise InputError(f"the port should be from 0 to 65535; found {port}.")
    from seqyard.serving import server

    def opened(path: Path) -> Run:
        loaded = load(path, plugins=plugins, checkpoint=checkpoint, overrides=overrides)
        if min_probability is not None:
            require_options(loaded.predictor(), min_probability)
            loaded.settings = changed(
                loaded.task, loaded.settings, {"decoding.min_probability": min_probability}
            )[0]
        return loaded

    server.serve(Path(run).expanduser(), opened, host, port, no_token)
