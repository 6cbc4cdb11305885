"""Sharing one model between requests: small ones are answered together, and large ones a slice at a time."""

import asyncio
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, NamedTuple, Protocol

from seqyard.errors import InputError
from seqyard.serving.calls import Abandoned, calling
from seqyard.serving.memory import Trimmer

QUEUE_LINES = 4000  # For each of the two queues
_SMALL_COST = 2048  # A request that costs more goes to the queue of large ones.
_BATCH_COST, _BATCH_LINES, _FULL_LINES = 32_768, 256, 64
_LARGE_THREADS = 3  # A line cannot be sliced, so a slow one must not hold the only thread.
_LINGER, _LONGEST_LINGER = 0.2, 0.02  # A share of the last batch's time, and seconds


class Work(Protocol):
    """What a request asks for."""

    inputs: list[str]

    def costs(self, run: Any) -> list[int]:
        """The work for each line, counted in characters read with a beam of 1."""

    def group(self, run: Any) -> object:
        """Requests with equal groups can be answered in one call. With None it is answered alone."""

    def is_table(self, run: Any) -> bool:
        """Whether the lines must stay together. Otherwise each has one output."""

    def outputs(self, run: Any, lines: list[str]) -> list[Any]:
        """Answers some lines of this request's group."""


class Answered(NamedTuple):
    outputs: list[Any]
    warnings: list[str]


class Busy(Exception):
    """The queue is full."""


class _Job(NamedTuple):
    """A small request, or one slice of a large one."""

    run: Any
    work: Work
    lines: list[str]
    cost: int
    group: object
    answered: "asyncio.Future[Answered]"


class Batcher:
    """Small requests have a queue and a thread of their own, so they never wait for a large one.

    Attributes:
        run: what answers. It may be replaced at any time.
    """

    def __init__(self, run: Any, on_batch: Callable[[int], None]) -> None:
        self.run = run
        self._small, self._large = _Queue(1, on_batch), _Queue(_LARGE_THREADS, on_batch)
        self._trimmer = Trimmer()

    @property
    def waiting(self) -> int:
        """The lines of the requests that are not answered yet."""
        return self._small.lines + self._large.lines

    async def answer(self, work: Work) -> Answered:
        """Cancelling it drops the work that is left."""
        run = self.run  # One version answers all of a request.
        costs = work.costs(run)
        queue = self._small if sum(costs) <= _SMALL_COST else self._large
        size = 1 if work.is_table(run) else max(1, len(costs))
        if queue.lines + size > QUEUE_LINES:
            raise Busy
        queue.lines += size
        try:
            if work.is_table(run):
                return await queue.answer(run, work, work.inputs, sum(costs))
            return await _in_slices(queue, run, work, costs)
        finally:
            queue.lines -= size
            if queue is self._large:
                self._trimmer.trim_soon()


async def _in_slices(queue: "_Queue", run: Any, work: Work, costs: list[int]) -> Answered:
    """Each slice joins the back of the queue when the last is done, so requests take turns."""
    outputs: list[Any] = [None] * len(costs)
    warnings = []
    for rows in _slices(costs):
        lines = [work.inputs[row] for row in rows]
        try:
            found = await queue.answer(run, work, lines, sum(costs[row] for row in rows))
        except InputError as error:
            raise InputError(_renumbered(str(error), rows)) from None
        for row, output in zip(rows, found.outputs, strict=True):
            outputs[row] = output
        warnings += found.warnings
    return Answered(outputs, warnings)


def _slices(costs: list[int]) -> list[list[int]]:
    """The rows of each. Lines of like length go together, which saves padding."""
    slices: list[list[int]] = [[]]
    total = 0
    for row in sorted(range(len(costs)), key=costs.__getitem__, reverse=True):
        if slices[-1] and (total + costs[row] > _BATCH_COST or len(slices[-1]) == _BATCH_LINES):
            slices.append([])
            total = 0
        slices[-1].append(row)
        total += costs[row]
    return list(map(sorted, slices))


def _renumbered(message: str, rows: list[int]) -> str:
    """An error names a line by its place in the slice, and the client knows its place in the request."""
    return re.sub(r"^line (\d+):", lambda found: f"line {rows[int(found[1]) - 1] + 1}:", message)


class _Queue:
    """A job never waits while a thread is free. A batch is whatever arrived while they were all busy."""

    def __init__(self, threads: int, on_batch: Callable[[int], None]) -> None:
        self.lines = 0
        self._threads = threads
        self._on_batch = on_batch
        self._jobs: list[_Job] = []
        self._pool = ThreadPoolExecutor(threads, "seqyard-model")
        self._draining: list[asyncio.Task[None]] = []

    def answer(self, run: Any, work: Work, lines: list[str], cost: int) -> "asyncio.Future[Answered]":
        job = _Job(run, work, lines, cost, work.group(run), asyncio.get_running_loop().create_future())
        self._jobs.append(job)
        self._draining = [task for task in self._draining if not task.done()]
        if len(self._draining) < self._threads:
            self._draining.append(asyncio.create_task(self._drain()))
        return job.answered

    async def _drain(self) -> None:
        while jobs := self._next_batch():
            started = time.monotonic()
            found = await asyncio.get_running_loop().run_in_executor(self._pool, _answered, jobs)
            for job, result in zip(jobs, found, strict=True):
                if job.answered.cancelled():
                    continue
                if isinstance(result, BaseException):
                    job.answered.set_exception(result)
                else:
                    job.answered.set_result(result)
            if self._jobs:
                await self._linger(len(self._jobs) + len(jobs), _LINGER * (time.monotonic() - started))

    async def _linger(self, expected: int, seconds: float) -> None:
        """Lets the clients that were just answered ask again, or they would take turns in small batches."""
        until = time.monotonic() + min(seconds, _LONGEST_LINGER)
        while len(self._jobs) < expected and self.lines < _FULL_LINES and time.monotonic() < until:
            await asyncio.sleep(0.001)

    def _next_batch(self) -> list[_Job]:
        """The oldest job that is still wanted, and those that can go with it."""
        wanted, self._jobs = [job for job in self._jobs if not job.answered.cancelled()], []
        if not wanted:
            return []
        first, *rest = wanted
        taken, lines, cost = [first], len(first.lines), first.cost
        for job in rest:
            is_alike = first.group is not None and job.group == first.group and job.run is first.run
            if is_alike and lines + len(job.lines) <= _BATCH_LINES and cost + job.cost <= _BATCH_COST:
                taken.append(job)
                lines, cost = lines + len(job.lines), cost + job.cost
            else:
                self._jobs.append(job)
        self._on_batch(lines)
        return taken


def _answered(jobs: Sequence[_Job]) -> list[Answered | BaseException]:
    """A batch that fails or warns is halved until the cause stands alone, so no other client hears of it."""
    found = _answers_or_error(jobs)
    if len(jobs) == 1:
        return [found]
    if isinstance(found, BaseException) or found.warnings:
        half = len(jobs) // 2
        return [*_answered(jobs[:half]), *_answered(jobs[half:])]
    each = iter(found.outputs)
    return [Answered(list(islice(each, len(job.lines))), []) for job in jobs]


def _answers_or_error(jobs: Sequence[_Job]) -> Answered | BaseException:
    lines = [line for job in jobs for line in job.lines]
    try:
        with calling(lambda: all(job.answered.cancelled() for job in jobs)) as warnings:
            return Answered(jobs[0].work.outputs(jobs[0].run, lines), warnings)
    except (Exception, Abandoned) as error:
        return error
