"""Compares ids with positions, on the sample of the sky that a run in memory would take."""

from __future__ import annotations

import numpy as np

from astrosplit.columns.dataset import Notes
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.sky_sample import LOTS, draw_lots, last_lot
from astrosplit.partitioned.job import Job
from astrosplit.partitioned.outcomes import Outcomes
from astrosplit.partitioned.placing import Placed
from astrosplit.rules.source_checks import (
    MOST_ROWS_CHECKED,
    SAMPLE_ROWS,
    TwinSample,
    judge_twins,
    positions_to_check,
)
from astrosplit.rules.sources import Sources

_MOST_SAMPLED = 5_000_000


def check_twins(placed: Placed, lots: Array, audited: Outcomes | None, notes: Notes) -> None:
    """`lots` has the rows of each. Twins are parted by the rule's codes, or by those `audited`."""
    job, rule = placed.job, placed.linking.rule
    assert isinstance(rule, Sources)
    sampled = job.plan.rows > MOST_ROWS_CHECKED
    last = last_lot(lots, SAMPLE_ROWS) if sampled else LOTS - 1
    last = min(last, max(0, int(np.searchsorted(np.cumsum(lots), _MOST_SAMPLED)) - 1))
    parts = filter(None, job.over_partitions("Checking ids", _sample, placed, last, audited))
    sample = TwinSample(*map(np.concatenate, zip(*parts, strict=True)))
    judge_twins(notes, ", ".join(rule.ids), sample, sampled)


def _sample(
    job: Job, placed: Placed, last: int, audited: Outcomes | None, partition: int
) -> TwinSample | None:
    data, rule = job.plan.read(partition), placed.linking.rule
    assert isinstance(rule, Sources)
    if (positions := positions_to_check(data, rule.position_columns)) is None:
        return None
    groups, codes, _ = placed.of_rows(partition)
    codes = audited.of(partition) if audited else codes
    rows = np.flatnonzero((draw_lots(*positions) <= last) & (groups >= 0))
    ra, dec = (axis[rows] for axis in positions)
    return TwinSample(rows + data.first_row, ra, dec, groups[rows].astype(np.uint64), codes[rows])
