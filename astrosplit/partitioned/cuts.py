"""Settles where a cut falls, from the times of all partitions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from astrosplit._core.errors import DataError
from astrosplit.columns.clock import Clock, show_date
from astrosplit.kernels.groupwise import extremes
from astrosplit.partitioned.job import Job
from astrosplit.partitioned.ranking import exact_runs, put_sorted
from astrosplit.rules.cut import Cut
from astrosplit.rules.future import PAUSE_DAYS, Order, choose_edges
from astrosplit.rules.sides import Shares
from astrosplit.rules.timeline import check_clocks


def resolve_cut(job: Job, cut: Cut, shares: Shares) -> Cut:
    orders, clocks, _ = zip(*job.over_partitions("Reading times", _describe, cut), strict=True)
    dated, by_night = any(own.dated for own in orders), all(own.by_night for own in orders)
    order = orders[0]._replace(dated=dated, by_night=dated and by_night)
    cut = cut.resolved(partial(_edges_near, job, cut, order), shares)
    check_clocks(set().union(*clocks), cut.edges, cut.gap)
    return cut


def empty_side(job: Job, cut: Cut, side: int) -> DataError:
    orders, _, spans = zip(*job.over_partitions("Reading times", _describe, cut), strict=True)
    show = show_date if any(own.dated for own in orders) else "{:.12g}".format
    span = " to ".join(map(show, extremes(np.ravel(spans))))
    first = int(np.argmin(np.isnan(spans).any(axis=1)))  # that has any value
    return job.map("Reading times", _empty_side, 1, cut, side, span, first)[0]


def _edges_near(
    job: Job, cut: Cut, order: Order, levels: Sequence[float], before: str | None
) -> list[str]:
    job.over_partitions("Reading times", _sort, cut, order, before)
    widest = 0.9 * PAUSE_DAYS if order.dated else None  # so that no run hides a pause
    runs = exact_runs(job, lambda total: [level * total for level in levels], widest)
    return choose_edges(runs, levels, order, descending=False)


def _describe(job: Job, cut: Cut, partition: int) -> tuple[Order, set[Clock], tuple[float, float]]:
    timeline = cut.timeline(job.plan.read(partition))
    return (
        timeline.order,
        {times.clock for times in timeline.filled},
        extremes(timeline.comparable()),
    )


def _sort(job: Job, cut: Cut, order: Order, before: str | None, partition: int) -> None:
    timeline = cut.timeline(job.plan.read(partition))
    for times in timeline.filled if order.dated else ():
        times.require_origin("Comparing inputs")
    values = timeline.ordered(order.by_night)
    put_sorted(job, partition, values if before is None else values[timeline.before(before)])


def _empty_side(job: Job, cut: Cut, side: int, span: str, partition: int, _: int) -> DataError:
    return cut.timeline(job.plan.read(partition)).empty_side(side, cut.edges, cut.gap, span)
