"""Fetching a task's files once, into the user's cache."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pooch
import requests
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from seqyard.console import print_message
from seqyard.data.cache import cache_folder
from seqyard.errors import InputError
from seqyard.spelling import option

_TIMEOUT_SECONDS = 30


def download(folder: str, base_url: str, sha256: Mapping[str, str]) -> Path:
    """Makes sure that the cache's `folder` holds each file named in `sha256`, and returns the folder.

    A file is fetched from `base_url` unless it is there with the right checksum. The cache is
    `SEQYARD_CACHE`, or else the platform's usual place.
    """
    target = cache_folder() / folder
    pooch.get_logger().setLevel("WARNING")
    for name, digest in sha256.items():
        url = f"{base_url.rstrip('/')}/{name}"
        try:
            pooch.retrieve(url, f"sha256:{digest}", name, target, downloader=_fetch)
        except (OSError, ValueError) as error:
            if isinstance(error, requests.ConnectionError | requests.Timeout):
                cause = "the server cannot be reached"
            else:
                cause = str(error) if isinstance(error, OSError) else "the file's checksum is wrong"
            raise InputError(
                f"could not download {url}: {cause}. Put {', '.join(sha256)} in a folder "
                f"and give it with {option('data', metavar='FOLDER')}."
            ) from None
    return target


def _fetch(url: str, output_file: str, _pooch: Any) -> None:
    """A downloader for pooch, whose own progress bar would need tqdm."""
    print_message(f"Downloading {url}")
    columns = TextColumn(" "), BarColumn(), DownloadColumn(), TimeRemainingColumn()
    with (
        requests.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as response,
        Progress(*columns, console=Console(stderr=True), disable=not sys.stderr.isatty()) as progress,
        Path(output_file).open("wb") as file,
    ):
        response.raise_for_status()
        bar = progress.add_task("", total=int(response.headers.get("content-length", 0)) or None)
        for chunk in response.iter_content(1 << 16):
            file.write(chunk)
            progress.update(bar, completed=response.raw.tell())
