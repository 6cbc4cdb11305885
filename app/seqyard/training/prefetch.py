"""Making batches ahead of the step that needs them."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def prefetched(items: Iterator[T], count: int, ahead: int = 2) -> Generator[T, None, None]:
    """The first `count` of `items`, made in order by one other thread.

    An error in making an item is raised when that item's turn comes.
    """
    with ThreadPoolExecutor(1, "seqyard-batches") as worker:
        waiting = deque(worker.submit(next, items) for _ in range(min(ahead, count)))
        for taken in range(count):
            if taken + ahead < count:
                waiting.append(worker.submit(next, items))
            yield waiting.popleft().result()
