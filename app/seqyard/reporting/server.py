"""Serving TensorBoard."""

import sys
from pathlib import Path

from seqyard.errors import InputError
from seqyard.startup import quiet_imports

# TensorBoard keeps 10 pictures and texts of each tag by default, chosen at random.
_KEPT = "images=100,text=100"


def serve(folder: Path, host: str, port: int | None) -> None:
    """Until a signal ends it. With no `port`, the first free one from 6006."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder of runs.")
    if not folder.exists():
        print(f"warning: {folder} does not exist yet; runs will show as they come.", file=sys.stderr)
    with quiet_imports():
        from tensorboard import main_lib, program

        main_lib.global_init()
        board = program.TensorBoard()
    flags = [f"--logdir={folder}", f"--host={host}", f"--samples_per_plugin={_KEPT}"]
    board.configure(["tensorboard", *flags, *([] if port is None else [f"--port={port}"])])
    if board.main():
        raise InputError(f"cannot serve on {host}. Choose another --port or --host.")
