"""The units that a rule holds out, for resampling and for cross-validation."""

from __future__ import annotations

import numpy as np

from astrosplit.columns.partitions import Partitions
from astrosplit.engine.assign import RuleResult, group_only
from astrosplit.parallel.executor import Parts
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.rule import Rule
from astrosplit.scoring.resampling import Units

_STRETCHES = 20


def units_of(rows: Partitions, recipe: Recipe, rule: Rule) -> tuple[Units, RuleResult]:
    """Of rows in one partition; -1 where they have none. Twins are one unit.

    A cut makes no groups, so its units are stretches of its column with about equal rows.
    """
    result = RuleResult(rule, Parts.of([]), False, None)
    if linker := rule.linker(rows, recipe, None):
        placement = group_only(rows, linker, twins=True)
        numbers = placement.wholes.then(lambda own: own["number"].astype(np.uint64))
        numbers = placement.twins.least(numbers) if placement.twins else numbers
        labels = placement.spread(numbers.then(lambda own: own.astype(np.int64)), -1)[0]
        return Units(linker.noun, labels), RuleResult(rule, result.codes, False, placement)
    if cut := next((own for own in recipe.cuts if own is rule), None):
        timeline = cut.timeline(rows.data[0])
        values = np.floor(timeline.comparable()) if timeline.dated else timeline.comparable()
        edges = np.nanquantile(values, np.arange(1, _STRETCHES) / _STRETCHES)
        labels = np.where(np.isnan(values), -1, np.searchsorted(edges, values))
        return Units(f"{timeline.order.name} range", labels), result
    return Units("test region", np.zeros(rows.count, np.int64)), result
