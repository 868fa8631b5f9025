"""What the report counts of an assignment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from astrosplit.auditing.leaks import Leaks, count_leaks
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import codes_per_group, histogram
from astrosplit.rules.sides import CODES, SIDES
from astrosplit.rules.verdict import GroupCount, RuleCount, Verdict
from astrosplit.splitting import Assignment

Grid = dict[tuple[int, ...], int]  # the rows that have each combination of the rules' codes


@dataclass(frozen=True)
class Totals:
    outcomes: Array  # the rows that have each code
    rules: list[RuleCount]
    grid: Grid
    groups: GroupCount | None  # the sources, else the groups of the first rule that has any
    groups_by_side: list[int] | None
    leaks: Leaks


def count_totals(assignment: Assignment, offending: Mapping[str, Array]) -> Totals:
    grouping, groups, by_side = assignment.grouping, None, None
    if grouping is not None:
        seen = codes_per_group(assignment.sides, grouping.labels, grouping.count)
        by_side = [int(np.count_nonzero(seen & 1 << side)) for side in range(len(SIDES))]
        keys = grouping.key_ranks[1] if assignment.verdicts else None
        groups = GroupCount(grouping.noun, grouping.count, keys)
    return Totals(
        assignment.counts,
        [verdict.count() for verdict in assignment.verdicts],
        count_grid(assignment.verdicts) if len(assignment.verdicts) > 1 else {},
        groups,
        by_side,
        count_leaks(assignment, offending),
    )


def count_grid(verdicts: Sequence[Verdict]) -> Grid:
    shape = (len(CODES),) * len(verdicts)
    combined = np.zeros(len(verdicts[0].codes), np.int32)
    for verdict in verdicts:
        combined *= len(CODES)
        combined += verdict.codes
    counts = histogram(combined, int(np.prod(shape)))
    cells = np.flatnonzero(counts)
    corners = np.transpose(np.unravel_index(cells, shape)).tolist()
    return dict(zip(map(tuple, corners), counts[cells].tolist(), strict=True))
