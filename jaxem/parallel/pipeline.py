"""Keeping the disk, the host and the devices busy at the same time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import jax

Item = TypeVar("Item")
Result = TypeVar("Result")


def read_ahead(read: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`read(item)` for each in order, on a thread that keeps one item ahead of the caller.

    `read` must not call on other hosts, since the caller's own calls on them have an order.
    """
    thread, waiting = ThreadPoolExecutor(1, "jaxem-reader"), deque[Future[Result]]()
    try:
        for item in items:
            waiting.append(thread.submit(read, item))
            if len(waiting) > 1:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        thread.shutdown(cancel_futures=True)


def fetch_behind(results: Iterable[Result]) -> Iterator[Result]:
    """Each result on the host, fetched only once the devices have the next one to work on."""
    waiting: list[Result] = []
    for result in results:
        yield from jax.device_get(waiting)
        waiting = [result]
    yield from jax.device_get(waiting)
