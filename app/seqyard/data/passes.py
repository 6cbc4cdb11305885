"""A long pass over a corpus: in chunks, on all cores, and with its progress shown."""

import signal
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from itertools import islice
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from seqyard.console import print_message
from seqyard.errors import InputError

T = TypeVar("T")
Result = TypeVar("Result")

_CHUNKS_A_PROCESS = 4  # With fewer, it is not worth starting.
_IDLE_SECONDS = 30  # After which a process ends, as it must if its parent has been killed
_QUIET_SECONDS = 3


def chunked(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, size)), [])


def map_ahead(
    workers: Executor, function: Callable[[T], Result], items: Iterable[T], ahead: int
) -> Generator[Result, None, None]:
    """`workers.map`, but with only `ahead` items begun before their turn."""
    waiting: deque[Future[Result]] = deque()
    for item in items:
        waiting.append(workers.submit(function, item))
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def on_all_cores(function: Callable[[T], Result], chunks: Iterable[T], count: int) -> Iterator[Result]:
    """`map` over about `count` chunks.

    A fork is not safe once TensorFlow has its threads, and the standard library's other ways of starting
    a process run the user's script again. loky's does neither.
    """
    if (processes := count // _CHUNKS_A_PROCESS) > 1:
        import loky  # It is slow to import, and small data needs none of it.

        processes = min(loky.cpu_count(), processes)
    if processes < 2:
        yield from map(function, chunks)
        return
    deaf = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    with loky.ProcessPoolExecutor(processes, timeout=_IDLE_SECONDS, **deaf) as workers:
        try:
            yield from map_ahead(workers, function, chunks, 2 * processes)
        except loky.BrokenProcessPool:
            raise InputError("a process that was tokenizing has been killed, perhaps for memory.") from None


def with_progress(
    chunks: Iterable[T], status: Callable[[int], str], is_shown: bool, total: int | None = None
) -> Iterator[T]:
    """A bar on a terminal, and plain lines anywhere else. A short pass shows nothing.

    `status` goes from the number of chunks that are done to the words for that.
    """
    bar = Progress(
        *(BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()),
        console=Console(stderr=True),
        redirect_stdout=False,
        transient=True,
    )
    task, due = bar.add_task("", total=total), time.monotonic() + _QUIET_SECONDS
    with ExitStack() as stack:
        for done, chunk in enumerate(chunks):
            bar.update(task, completed=done, description=status(done))
            if is_shown and done and time.monotonic() > due and not bar.live.is_started:
                due = time.monotonic() + 2 * _QUIET_SECONDS
                if sys.stderr.isatty():
                    stack.enter_context(bar)
                else:
                    print_message(status(done))
            yield chunk
