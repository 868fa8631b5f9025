"""Crosses the rules in each partition."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from astrosplit.auditing.totals import Grid, count_grid
from astrosplit.columns.dataset import Dataset, Notes
from astrosplit.columns.keys import read_keys
from astrosplit.kernels.arrays import Array
from astrosplit.partitioned.job import Job
from astrosplit.partitioned.outcomes import Outcomes, put_outcomes
from astrosplit.partitioned.placing import Placed
from astrosplit.partitioned.shelf import Shelf
from astrosplit.rules.categories import Categories, Holdout
from astrosplit.rules.cut import Cut
from astrosplit.rules.grouping import dominance
from astrosplit.rules.recipe import Rule
from astrosplit.rules.sides import CODES
from astrosplit.rules.sources import Sources
from astrosplit.rules.verdict import GroupCount, RuleCount, Verdict, cross

Decider = tuple[Rule, Placed | None]


class Crossed(NamedTuple):
    outcomes: Outcomes
    rules: list[RuleCount]
    grid: Grid


def cross_rules(job: Job, deciders: Sequence[Decider], notes: Notes) -> Crossed:
    shelf, grid = job.shelf.section(), Counter[tuple[int, ...]]()
    found = job.over_partitions("Crossing", _cross, deciders, shelf)
    for _, own_grid, own_notes in found:
        grid.update(own_grid)
        notes.add(own_notes)
    rules = []
    for i, (rule, placed) in enumerate(deciders):
        rows = np.bincount([cell[i] for cell in grid], list(grid.values()), len(CODES))
        groups = count_groups(placed) if placed else None
        validates = _validates(job, rule, placed)
        rules.append(RuleCount(rule.description, rows.astype(np.int64), validates, groups))
    return Crossed(Outcomes(shelf, np.sum([own[0] for own in found], axis=0)), rules, dict(grid))


def count_groups(placed: Placed) -> GroupCount:
    rule, (rows, _), total = placed.linking.rule, placed.largest, placed.job.plan.rows
    noun = f"{rule.column} value" if isinstance(rule, Categories | Holdout) else rule.noun
    links = None
    if 2 * rows > total:
        links = next(filter(None, placed.job.over_partitions("Placing", _links_of_largest, placed)))
    return GroupCount(noun, placed.count, placed.keys, links and dominance(rows, total, links))


def _validates(job: Job, rule: Rule, placed: Placed | None) -> bool:
    if isinstance(rule, Cut | Holdout):
        return rule.has_validation
    return job.plan.recipe.shares.validation > 0 or bool(placed and placed.validates)


def _cross(
    job: Job, deciders: Sequence[Decider], shelf: Shelf, partition: int
) -> tuple[Array, Grid, Notes]:
    needs_rows = any(isinstance(rule, Cut | Holdout) for rule, _ in deciders)
    data: Dataset | None = job.plan.read(partition) if needs_rows else None
    verdicts = []
    for rule, placed in deciders:
        if data is not None and isinstance(rule, Cut):
            verdicts.append(rule.decide(data, rule.timeline(data), checked=False))
        elif data is not None and isinstance(rule, Holdout):
            verdicts.append(rule.decide(data))
        elif placed is not None:
            codes = placed.of_rows(partition).codes
            verdicts.append(Verdict("", codes, _validates(job, rule, placed)))
    counts = put_outcomes(shelf, partition, cross(verdicts))
    return counts, count_grid(verdicts), data.notes if data else Notes()


def _links_of_largest(job: Job, placed: Placed, partition: int) -> str | None:
    own, rule = placed.of_rows(partition).groups == placed.largest[1], placed.linking.rule
    if not own.any():
        return None
    data, row = job.plan.read(partition), int(own.argmax())
    if isinstance(rule, Sources):
        return rule.describe_links(data, [read_keys(data, n, None, "id") for n in rule.ids], row)
    by_value = Categories(rule.column) if isinstance(rule, Holdout) else rule
    return by_value.group(data, None).describe(row)
