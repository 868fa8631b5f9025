"""Counts the rows of each key on each side, to find the keys that the sides share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import rows_by_side
from astrosplit.kernels.sorting import factorize
from astrosplit.partitioned.job import Job, shards_of
from astrosplit.partitioned.outcomes import Outcomes
from astrosplit.partitioned.placing import Placed
from astrosplit.partitioned.shelf import Exchange
from astrosplit.rules.sides import SIDES, TEST, TRAIN, VALIDATION

# A step that gives each row of a partition a 64-bit key, and a mask of the rows that have none.
KeysOf = Callable[..., tuple[Array, Array]]


class Census(NamedTuple):
    """A key is torn if it has both test and development rows."""

    keys_by_side: list[int]
    torn_keys: int
    torn_test_rows: int
    tuned_rows: int  # of validation, whose key has a train row
    keyless_rows: int  # that are on a side
    job: Job

    def is_torn(self, partition: int) -> Array:
        """A mask of a partition's rows, if the census was asked to keep that."""
        codes, count = self.job.shelf.get("codes", partition)
        torn = np.zeros(count + 1, bool)
        torn[_exchange(self.job).replies("torn").receive(partition).get("code", [])] = True
        return torn[codes]


def take_census(
    job: Job, outcomes: Outcomes, keys_of: KeysOf, *given: Any, keep: bool = False
) -> Census:
    job = job.section()
    keyless = job.over_partitions("Counting", _send, outcomes, keys_of, given, keep)
    *by_side, torn, rows, tuned = np.sum(
        job.map("Counting", _count, job.plan.shards, keep), 0
    ).tolist()
    _exchange(job).discard()
    return Census(by_side, torn, rows, tuned, sum(keyless), job)


def groups_of(job: Job, placed: Placed, partition: int) -> tuple[Array, Array]:
    groups = placed.of_rows(partition).groups
    return groups.view(np.uint64), groups < 0


def _exchange(job: Job) -> Exchange:
    return job.exchange("census", job.plan.shards)


def _send(
    job: Job, outcomes: Outcomes, keys_of: KeysOf, given: Any, keep: bool, partition: int
) -> int:
    codes, distinct = factorize(*keys_of(job, *given, partition))
    counts = rows_by_side(codes, len(distinct), outcomes.sides(partition), len(SIDES))
    own, sides = np.nonzero(counts[:-1])
    cells = {"key": distinct[own], "side": sides.astype(np.uint8), "rows": counts[own, sides]}
    if keep:
        job.shelf.put("codes", partition, (codes, len(distinct)))
        cells["code"] = own.astype(np.int32)
    exchange = _exchange(job)
    to = shards_of(cells["key"], exchange.receivers)
    exchange.send(partition, cells, to)
    return int(counts[-1, : TEST + 1].sum())


def _count(job: Job, keep: bool, shard: int) -> list[int]:
    nothing = np.zeros(0, np.int32)
    cells = _exchange(job).receive(shard) or dict.fromkeys(
        ("key", "side", "rows", "code", "sender"), nothing
    )
    codes, distinct = factorize(cells["key"])
    rows = rows_by_side(codes, len(distinct), cells["side"], len(SIDES), cells["rows"])[:-1]
    torn = (rows[:, TEST] > 0) & (rows[:, TRAIN] + rows[:, VALIDATION] > 0)
    if keep:
        own = torn[codes]
        _exchange(job).replies("torn").send(
            shard, {"code": cells["code"][own]}, cells["sender"][own]
        )
    tuned = rows[rows[:, TRAIN] > 0, VALIDATION].sum()
    return [*np.count_nonzero(rows, axis=0), torn.sum(), rows[torn, TEST].sum(), tuned]
