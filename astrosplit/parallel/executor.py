"""The executors, which give every stage `map` and `shuffle`.

A stage is written once, for any number of partitions. With one partition in memory, `map` is a
plain call and `shuffle` hands the same arrays back, so it costs nothing.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import numpy as np

from astrosplit._core.errors import OutputError
from astrosplit._core.progress import task
from astrosplit._core.resources import streaming_memory
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.threads import blocks, in_parallel
from astrosplit.parallel.scratch import ROOMIER, ScratchDir
from astrosplit.parallel.tables import Tables, length, only, stacked_tables, taken

T = TypeVar("T")
# Given a sender's tables, the number of shards and the sender's number. See `routing.py`.
Route = Callable[[Tables, int, int], Tables]

PARTITION_ROWS = 1_000_000
MOST_READS = 128  # of files, by one task of a shuffle
_TASK_BYTES = 600 * 2**20  # about what the work on one partition takes


@dataclass(frozen=True, eq=False)
class Parts(Generic[T]):
    """A value for each partition or shard. It may lie in a file, or be worked out when asked."""

    get: Callable[[int], T]
    count: int

    @classmethod
    def of(cls, values: Sequence[T] | Array) -> Parts[T]:
        return cls(values.__getitem__, len(values))

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, number: int) -> T:
        return self.get(number)

    def __iter__(self) -> Iterator[T]:
        return map(self.get, range(self.count))

    def __add__(self, more: Parts[Any]) -> Parts[Any]:
        count = self.count
        return Parts(lambda i: self[i] if i < count else more[i - count], count + more.count)

    def total(self) -> Any:
        return sum(cast(Any, self))

    def first(self, count: int) -> Parts[T]:
        return Parts(self.get, count)

    def then(self, step: Callable[..., Any], *given: Any) -> Parts[Any]:
        """`step` of each value, and of `given` as in `Executor.map`, each time that it is used."""
        return Parts(partial(_apply, step, (self, *given)), self.count)

    @property
    def numbers(self) -> Parts[int]:
        return Parts.of(range(self.count))


class Executor:
    """Keeps everything in the memory of this process."""

    scratch: ScratchDir | None = None

    def shards_for(self, rows: int) -> int:
        """Among how many shards to deal so many rows."""
        return 1

    def run(self, what: str, step: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> list[T]:
        """`step` of each tuple of arguments. After a failure, no further call is started."""
        return in_parallel(lambda call: step(*call), calls)

    def map(self, what: str, step: Callable[..., T], *given: Any) -> Parts[T]:
        """`step` on each partition, now. Of `Parts` it gets its own value, and the rest whole."""
        return Parts.of([_apply(step, given, i) for i in range(_count(given))])

    def lazy(self, step: Callable[..., T], *given: Any) -> Parts[T]:
        """As `map`, but only when a value is used."""
        return Parts(cache(partial(_apply, step, given)), _count(given))

    def shuffle(
        self, what: str, sent: Parts[tuple[Tables, T]], route: Route, shards: int
    ) -> tuple[Parts[Tables], Parts[T]]:
        """Each sender has tables to send and something to keep. Returns those of each shard, and
        what each sender kept.

        A shard gets its rows in the order of the senders, whose numbers are in the column `sender`.
        """
        tables, kept = zip(*sent, strict=True)
        if len(tables) == shards == 1:
            return Parts.of(tables), Parts.of(kept)
        routed = [_routed(own, route, shards, i, len(sent)) for i, own in enumerate(tables)]
        return self.map(what, _select, routed, shards, Parts.of(range(shards))), Parts.of(kept)

    def answer(
        self, what: str, answers: Parts[tuple[Tables, T]], senders: int
    ) -> tuple[Parts[Tables], Parts[T]]:
        """The way back from a shuffle: each sender gets an answer to each row, in its own order.

        An answer holds the `return_address` of the row that it answers.
        """
        received, kept = self.shuffle(what, answers, _to_senders, senders)
        return self.lazy(_in_order, received), kept

    def joined(self, arrays: Parts[Array]) -> Callable[[], Array]:
        """A way to the arrays as one, which works on any worker."""
        whole = arrays[0] if len(arrays) == 1 else np.concatenate(list(arrays))
        return lambda: whole

    def close(self) -> None:
        """Remove the working files."""


class ThreadExecutor(Executor):
    """Works on a few partitions at a time, and keeps the others in files `near` the output."""

    scratch: ScratchDir

    def __init__(self, near: Path | None) -> None:
        self.scratch = ScratchDir(os.environ.get("ASTROSPLIT_SCRATCH") or near)
        self.partition_rows = PARTITION_ROWS

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("A step must not hold its executor.")

    def shards_for(self, rows: int) -> int:
        return max(1, -(-rows // self.partition_rows))

    def run(self, what: str, step: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> list[T]:
        with task(what, len(calls)) as advance:

            def call(given: tuple[Any, ...]) -> T:
                result = attempt(step, self.scratch, *given)
                advance(1)
                return result

            return in_parallel(call, calls, most=max(1, streaming_memory() // _TASK_BYTES))

    def map(self, what: str, step: Callable[..., T], *given: Any) -> Parts[T]:
        folder, count = ScratchDir(self.scratch.path), _count(given)
        self.run(what, lambda i: folder.put(i, _apply(step, given, i)), [*zip(range(count))])
        return Parts(folder.get, count)

    def lazy(self, step: Callable[..., T], *given: Any) -> Parts[T]:
        return Parts(partial(_apply, step, given), _count(given))

    def shuffle(
        self, what: str, sent: Parts[tuple[Tables, T]], route: Route, shards: int
    ) -> tuple[Parts[Tables], Parts[T]]:
        folder = ScratchDir(self.scratch.path)
        kept = self.map(what, _send, sent, route, shards, folder, sent.numbers, len(sent))
        lanes = [(0, shards, list(range(len(sent))))]  # the files that serve a range of shards
        while len(lanes[0][2]) > MOST_READS:
            folder, lanes = self._relay(what, folder, lanes, shards)
        return Parts(partial(_receive, folder, lanes), shards), kept

    def joined(self, arrays: Parts[Array]) -> Callable[[], Array]:
        folder, empty = ScratchDir(self.scratch.path), arrays[0][:0].copy()
        with folder.writing(0) as stream:
            if not sum(stream.write(own.data) for own in arrays):
                return lambda: empty
        return lambda: np.memmap(folder.file(0), empty.dtype, "r").view(np.ndarray)

    def close(self) -> None:
        self.scratch.remove()

    def _relay(
        self, what: str, source: ScratchDir, lanes: list[tuple[int, int, list[int]]], shards: int
    ) -> tuple[ScratchDir, list[tuple[int, int, list[int]]]]:
        """Merge files, and cut them by shard, so that reads do not grow as senders times shards."""
        folder, narrower = ScratchDir(self.scratch.path), []
        calls: list[tuple[int, list[int], int, int]] = []
        for first, stop, files in lanes:
            cuts = np.unique(np.linspace(first, stop, MOST_READS + 1).astype(int)).tolist()
            for low, high in pairwise(cuts):
                start = len(calls)
                for block in blocks(len(files), MOST_READS):
                    calls.append((len(calls), files[block], low, high))
                narrower.append((low, high, list(range(start, len(calls)))))

        def merge(name: int, files: list[int], low: int, high: int) -> None:
            tables = stacked_tables([source.get_rows(own, low, high) for own in files])
            folder.put_rows(name, tables, shards)

        self.run(what, merge, calls)
        return folder, narrower


def return_address(received: dict[str, Any]) -> dict[str, Any]:
    return only(received, "sender", "slot")


def attempt(step: Callable[..., T], scratch: ScratchDir, *given: Any) -> T:
    try:
        return step(*given)
    except OSError as error:
        if shutil.disk_usage(scratch.path).free < 2**26:
            raise OutputError(f"The disk of {scratch.path.parent} is full.", ROOMIER) from error
        raise


def _count(given: Sequence[Any]) -> int:
    return next(len(own) for own in given if isinstance(own, Parts))


def _apply(step: Callable[..., T], given: Sequence[Any], number: int) -> T:
    return step(*(own[number] if isinstance(own, Parts) else own for own in given))


def _routed(tables: Tables, route: Route, shards: int, sender: int, senders: int) -> Tables:
    tables, kind = route(tables, shards, sender) if shards > 1 else tables, np.min_scalar_type
    return {
        k: own | {"sender": np.full(length(own), sender, kind(senders))}
        for k, own in tables.items()
    }


def _select(routed: list[Tables], shards: int, shard: int) -> Tables:
    if shards > 1:
        routed = [{k: taken(own, own["to"] == shard) for k, own in t.items()} for t in routed]
    return stacked_tables(routed)


def _send(
    sent: tuple[Tables, T], route: Route, shards: int, folder: ScratchDir, sender: int, senders: int
) -> T:
    tables = _routed(sent[0], route, shards, sender, senders)
    if shards == 1:
        tables = {k: own | {"to": np.zeros(length(own), np.uint8)} for k, own in tables.items()}
    folder.put_rows(sender, tables, shards)
    return sent[1]


def _receive(folder: ScratchDir, lanes: list[tuple[int, int, list[int]]], shard: int) -> Tables:
    files = next(files for first, stop, files in lanes if first <= shard < stop)
    return stacked_tables([folder.get_rows(own, shard, shard + 1) for own in files])


def _to_senders(tables: Tables, senders: int, shard: int) -> Tables:
    return {name: own | {"to": own["sender"]} for name, own in tables.items()}


def _in_order(tables: Tables) -> Tables:
    ordered = {}
    for name, own in tables.items():
        answers = {k: values for k, values in own.items() if k not in ("to", "sender", "slot")}
        if "slot" in own:
            order = np.empty(np.count_nonzero(own["slot"]) + 1, np.int32)
            order[own["slot"]] = np.arange(length(own), dtype=np.int32)
            answers = taken(answers, order[1:])
        ordered[name] = answers
    return ordered
