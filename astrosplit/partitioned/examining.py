"""What the report finds in the columns of all partitions."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from astrosplit.auditing import coverage
from astrosplit.auditing.examination import (
    MOST_DRAWN,
    Examination,
    Sample,
    examine_dependencies,
    ordered_columns,
    reported_positions,
)
from astrosplit.auditing.remedies import Invocation, price_remedies
from astrosplit.auditing.statuses import Dependency, examine
from astrosplit.calibration.usage import Usage
from astrosplit.columns.positions import Positions
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import range_per_side, rows_by_side
from astrosplit.partitioned.classes import ClassPlan
from astrosplit.partitioned.dependencies import MergedDependencies
from astrosplit.partitioned.job import Job
from astrosplit.partitioned.outcomes import Outcomes
from astrosplit.partitioned.shelf import Columns, stacked_columns
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.shared import purged
from astrosplit.rules.sides import SIDES, sides_of


class _Look(NamedTuple):
    ranges: dict[str, tuple[bool, Array]]  # whether each ordered column is dated, and its ranges
    drawn: Columns
    classes: Any  # the rows of each on each side, if there are any
    unchecked: list[str]


def examine_partitions(
    job: Job,
    outcomes: Outcomes,
    classes: ClassPlan | None,
    invocation: Invocation,
    places: coverage.Places,
    continued: bool,
) -> Examination:
    job, recipe, unchecked = job.section(), job.plan.recipe, list[str]()
    known = MergedDependencies(job, outcomes)

    def status_of(usage: Usage, hidden_errors: str) -> Dependency:
        cells = known.cells(usage.calibration.name)
        return examine(usage, sides_of(cells.outcomes), hidden_errors, cells.rows)

    def try_purge(name: str, kind: str, recipe: Recipe) -> tuple[Array, str] | None:
        """The other remedies would each take another whole run."""
        if kind != "purge" or continued:
            return None
        usage, before, rows, _ = known.cells(name)
        sides = sides_of(purged(before, [usage]))
        return np.bincount(sides, rows, len(SIDES)).astype(int), examine(
            usage, sides, "", rows
        ).status

    dependencies = examine_dependencies(
        recipe,
        known,
        status_of,
        lambda name: price_remedies(
            recipe, outcomes.counts, name, invocation, partial(try_purge, name)
        ),
        unchecked,
    )
    looks = job.over_partitions("Examining", _look, outcomes, classes)
    unchecked += [line for look in looks for line in look.unchecked]
    drawn, ranges = stacked_columns([look.drawn for look in looks]), _joined_ranges(looks)
    band = coverage.neighbour_band(drawn["dec"], job.plan.rows) if "dec" in drawn else None
    outside, near = zip(
        *job.over_partitions("Examining", _look_again, outcomes, ranges, band), strict=True
    )
    covered = []
    for name, (dated, own) in ranges.items():
        counts, firsts = zip(*(part[name] for part in outside if name in part), strict=True)
        examples = places(np.concatenate(firsts)[: coverage.MOST_EXAMPLES])
        covered.append(coverage.describe_coverage(name, dated, own, sum(counts), examples))
    in_band = stacked_columns([own for own in near if own])
    order = next(
        ((name, drawn[f"order {name}"], dated) for name, (dated, _) in ranges.items()), None
    )
    return Examination(
        dependencies,
        covered,
        coverage.neighbours_in_band(**in_band, band=band) if in_band else None,
        (classes.names, np.sum([look.classes for look in looks], axis=0)) if classes else None,
        Sample(
            drawn["sides"], Positions(drawn["ra"], drawn["dec"]) if "dec" in drawn else None, order
        ),
        unchecked,
    )


def _joined_ranges(looks: list[_Look]) -> dict[str, tuple[bool, Array]]:
    joined = {}
    for name, (dated, _) in {k: v for look in looks for k, v in look.ranges.items()}.items():
        ends = np.array([look.ranges[name][1] for look in looks if name in look.ranges])
        joined[name] = dated, np.column_stack([ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)])
    return joined


def _look(job: Job, outcomes: Outcomes, classes: ClassPlan | None, partition: int) -> _Look:
    data, sides, unchecked = (
        job.plan.read(partition, eager=True),
        outcomes.sides(partition),
        list[str](),
    )
    positions = reported_positions(job.plan.recipe, data, unchecked)
    orders = list(ordered_columns(job.plan.recipe, data, unchecked))
    columns = {"sides": sides} | (positions._asdict() if positions else {})
    columns |= {f"order {name}": values for name, values, _ in orders}
    job.shelf.put("columns", partition, columns)
    share = np.diff(
        job.plan.starts[partition : partition + 2] * min(MOST_DRAWN, job.plan.rows) // job.plan.rows
    )
    rows = np.sort(np.random.default_rng(partition).choice(data.rows, int(share[0]), replace=False))
    return _Look(
        {
            name: (dated, range_per_side(values, sides, len(SIDES)))
            for name, values, dated in orders
        },
        {name: values[rows] for name, values in columns.items()},
        classes and rows_by_side(classes.codes(data), len(classes.names), sides, len(SIDES))[:-1],
        unchecked,
    )


def _look_again(
    job: Job,
    outcomes: Outcomes,
    ranges: dict[str, tuple[bool, Array]],
    band: coverage.Band | None,
    partition: int,
) -> tuple[dict[str, tuple[int, Array]], Columns]:
    """The test rows outside each range, as their number and the first; and the rows in the band."""
    columns, outside = job.shelf.get("columns", partition), {}
    for name, (_, own) in ranges.items():
        if f"order {name}" in columns:
            rows = coverage.rows_outside(columns[f"order {name}"], columns["sides"], own)
            outside[name] = len(rows), rows[: coverage.MOST_EXAMPLES] + job.plan.starts[partition]
    if "dec" not in columns:
        return outside, {}
    rows = coverage.rows_in_band(columns["dec"], band)
    if len(rows) > 10 * coverage.MOST_IN_BAND // len(job.plan) and band and band[0] == band[1]:
        rows = rows[: coverage.MOST_IN_BAND // len(job.plan)]  # a band that cannot be narrowed
    return outside, {name: columns[name][rows] for name in ("ra", "dec", "sides")}
