"""Answering concurrent requests together, on one thread beside the server's own."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple, Protocol

QUEUE_LINES = 4000
_GROUP_LINES, _FULL_LINES = 256, 64
_LINGER, _LONGEST_LINGER = 0.2, 0.02  # A share of the last batch's time, and seconds


class Work(Protocol):
    """What a request asks for."""

    inputs: list[str]

    def group(self) -> object:
        """Requests with equal groups can be answered in one call. None stands apart."""

    def outputs(self, run: Any, lines: list[str]) -> list[Any]:
        """Within a group, there is one for each line."""


class Busy(Exception):
    """The queue is full."""


class _Job(NamedTuple):
    work: Work
    group: object
    outputs: "asyncio.Future[list[Any]]"


class Batcher:
    """A lone request never waits. A batch is whatever arrived while the last one was being answered.

    Attributes:
        run: what answers. It may be replaced at any time.
        waiting: how many lines are in the queue.
    """

    def __init__(self, run: Any, on_batch: Callable[[int], None]) -> None:
        self.run = run
        self.waiting = 0
        self._on_batch = on_batch
        self._jobs: list[_Job] = []
        self._thread = ThreadPoolExecutor(1, "seqyard-model")
        self._draining: asyncio.Task[None] | None = None

    async def outputs(self, work: Work) -> list[Any]:
        if self._jobs and self.waiting + _size(work) > QUEUE_LINES:
            raise Busy
        self._jobs.append(job := _Job(work, work.group(), asyncio.get_running_loop().create_future()))
        self.waiting += _size(work)
        if not self._draining or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await job.outputs

    async def _drain(self) -> None:
        while self._jobs:
            jobs = self._next_group()
            works, started = [job.work for job in jobs], time.monotonic()
            found = await asyncio.get_running_loop().run_in_executor(self._thread, _answered, self.run, works)
            for job, result in zip(jobs, found, strict=True):
                if job.outputs.cancelled():
                    continue
                if isinstance(result, Exception):
                    job.outputs.set_exception(result)
                else:
                    job.outputs.set_result(result)
            if self._jobs:
                await self._linger(len(self._jobs) + len(jobs), _LINGER * (time.monotonic() - started))

    async def _linger(self, expected: int, seconds: float) -> None:
        """Lets the clients that were just answered ask again, or they would take turns in small batches."""
        until = time.monotonic() + min(seconds, _LONGEST_LINGER)
        while len(self._jobs) < expected and self.waiting < _FULL_LINES and time.monotonic() < until:
            await asyncio.sleep(0.001)

    def _next_group(self) -> list[_Job]:
        """The oldest request, and those that can go with it."""
        first, *rest = self._jobs
        taken, self._jobs, lines = [first], [], _size(first.work)
        for job in rest:
            if (
                first.group is not None
                and job.group == first.group
                and lines + _size(job.work) <= _GROUP_LINES
            ):
                taken.append(job)
                lines += _size(job.work)
            else:
                self._jobs.append(job)
        self.waiting -= lines
        self._on_batch(lines)
        return taken


def _size(work: Work) -> int:
    return max(1, len(work.inputs))


def _answered(run: Any, works: Sequence[Work]) -> list[list[Any] | Exception]:
    """A group that fails is halved until the request at fault stands alone."""
    try:
        outputs = works[0].outputs(run, [line for work in works for line in work.inputs])
    except Exception as error:
        half = len(works) // 2
        return [*_answered(run, works[:half]), *_answered(run, works[half:])] if half else [error]
    each = iter(outputs)
    return [list(islice(each, len(work.inputs))) for work in works] if len(works) > 1 else [outputs]
