"""Runs work that releases the GIL on all cores. No pool outlives a call, so forking is safe."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from astrosplit._core.errors import RequestError

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_ROWS = 65_536  # small enough for a block's scratch arrays to stay in cache


def thread_count() -> int:
    """ASTROSPLIT_THREADS, or the number of cores that this process may use."""
    asked = os.environ.get("ASTROSPLIT_THREADS")
    if not asked:
        usable = getattr(os, "sched_getaffinity", None)
        return len(usable(0)) if usable else os.cpu_count() or 1
    if not asked.isdecimal() or int(asked) < 1:
        raise RequestError(
            f"ASTROSPLIT_THREADS is {asked!r}.", "Set it to a whole number from 1, or unset it."
        )
    return int(asked)


def in_parallel(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    worthwhile: bool = True,
    most: int | None = None,
) -> list[Result]:
    """`work` of each item, in order, `most` at once. After a failure no further item is started."""
    pending = list(items)
    threads = min(len(pending), most or len(pending))
    if threads <= 1 or not worthwhile or (threads := min(threads, thread_count())) == 1:
        return [work(item) for item in pending]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(work, pending))
    finally:
        pool.shutdown(cancel_futures=True)


def at_once(*jobs: Callable[[], Result]) -> list[Result]:
    return in_parallel(lambda job: job(), jobs)


def blocks(rows: int, size: int | None = None) -> list[slice]:
    """Consecutive slices of at most `size` rows."""
    size = size or BLOCK_ROWS
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def bands(rows: int) -> list[slice]:
    """One slice for each thread that `rows` can keep busy."""
    return blocks(rows, max(BLOCK_ROWS, -(-rows // thread_count()) if rows > BLOCK_ROWS else 0))
