"""Each row's outcome, group number and fold, a partition at a time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.text import offsets_of
from astrosplit.output.run import RowValues
from astrosplit.partitioned.job import Job
from astrosplit.partitioned.outcomes import Outcomes
from astrosplit.partitioned.placing import Placed
from astrosplit.partitioned.shelf import Shelf
from astrosplit.rules.sides import TEST


@dataclass(frozen=True)
class Numbering:
    """Gives every row its values. One that has no key is a group of its own."""

    outcomes: Outcomes
    placed: Placed | None
    first_keyless: Array  # in each partition

    def values(self, partition: int) -> RowValues:
        outcomes = self.outcomes.of(partition)
        groups, folds = np.full(len(outcomes), -1), None
        if self.placed:
            groups, _, folds = self.placed.of_rows(partition)
        keyless = np.flatnonzero(groups < 0)
        groups[keyless] = self.first_keyless[partition] + np.arange(len(keyless))
        folds = None if folds is None else np.where(outcomes < TEST, folds, np.int32(-1))
        return RowValues(outcomes, lambda: groups, folds)


def number_rows(job: Job, outcomes: Outcomes, placed: Placed | None) -> Numbering:
    if placed is None:
        return Numbering(outcomes, None, job.plan.starts)
    keyless = job.over_partitions("Counting", _count_keyless, placed)
    return Numbering(outcomes, placed, placed.count + offsets_of(keyless))


def _count_keyless(job: Job, placed: Placed, partition: int) -> int:
    return int(np.count_nonzero(placed.job.shelf.get("slots", partition)[0] < 0))


def put_by_unit(job: Job, numbering: Numbering, shelf: Shelf, partition: int) -> None:
    (outcomes, groups, folds), start = numbering.values(partition), 0
    for unit, window in job.plan.partitions[partition]:
        own = slice(start, start := start + window.rows)
        values = outcomes[own], groups()[own], None if folds is None else folds[own]
        shelf.put("unit", unit, (job.plan.units[unit].stamp, *values))
