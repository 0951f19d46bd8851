"""Lets the stages of a load run at the same time."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

Item = TypeVar("Item")

_AHEAD = 3


def prefetch(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Yield `items`, none of them None, while a thread makes the next few.

    >>> list(prefetch(iter("abc")))
    ['a', 'b', 'c']
    """
    thread = ThreadPoolExecutor(max_workers=1)

    def take() -> Item | None:
        return next(items, None)

    waiting = [thread.submit(take) for _ in range(_AHEAD)]
    try:
        while (item := waiting[0].result()) is not None:
            waiting = [*waiting[1:], thread.submit(take)]
            yield item
    finally:
        # Joining the thread could deadlock, if the garbage collector closes this as another starts.
        thread.shutdown(wait=False, cancel_futures=True)
        wait([each for each in waiting if not each.done()])
        if isinstance(items, Generator):
            items.close()
