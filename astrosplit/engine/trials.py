"""The fits that `optimism` makes: for each step, which rows to train on and which to predict."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from astrosplit.columns.partitions import Partitions
from astrosplit.engine.assign import RuleResult
from astrosplit.engine.exclude import exclude
from astrosplit.engine.units import units_of
from astrosplit.kernels.arrays import Array
from astrosplit.parallel.executor import Parts
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.rule import Rule
from astrosplit.rules.sides import GAP, TEST, TRAIN
from astrosplit.scoring.resampling import Units, cells_of


class Trial(NamedTuple):
    """Masks of the rows."""

    train: Array
    test: Array


class HeldOut(NamedTuple):
    """One thing that a step holds out."""

    units: Units
    folds: Array  # in which each row is tested, or -1
    pasts: Sequence[Array] = ()  # of a cut: the rows that each fold may train on
    result: RuleResult | None = None

    @classmethod
    def of_units(cls, units: Units, usable: Array, k: int, seed: int) -> HeldOut:
        """The units are laid end to end in random order, and cut into folds of like size."""
        usable = usable & (units.labels >= 0)
        sizes = np.bincount(units.labels[usable], minlength=units.labels.max() + 1)
        order, folds = np.random.default_rng(seed).permutation(len(sizes)), np.zeros(len(sizes) + 1)
        folds[order] = (sizes[order].cumsum() - sizes[order] / 2) * k // max(1, usable.sum())
        return cls(units, np.where(usable, folds.astype(np.int64)[units.labels], -1))

    @classmethod
    def of_rule(
        cls, rows: Partitions, recipe: Recipe, rule: Rule, usable: Array, k: int, seed: int
    ) -> HeldOut:
        units, result = units_of(rows, recipe, rule)
        if (windows := rule.windows(rows, k, None, usable)) is None:
            return cls.of_units(units, usable, k, seed)._replace(result=result)
        codes = [windows(fold) for fold in range(k)]
        folds = np.select([usable & (own == TEST) for own in codes], [*range(k)], -1)
        return cls(units, folds, [usable & (own == TRAIN) for own in codes], result)

    def allows(self, test: Array) -> Array:
        """The rows that a model for these may train on."""
        if self.pasts:
            return self.pasts[self.folds[test.argmax()]]
        labels = self.units.labels
        is_tested = np.bincount(labels[test], minlength=labels.max() + 1) > 0
        return (self.folds >= 0) & ~is_tested[labels]


def trials_of(rows: Partitions, recipe: Recipe, held: Sequence[HeldOut], k: int) -> list[Trial]:
    """One for each cell in which the folds cross, up to `k` squared. No row is tested twice.

    Those with under half the training rows of the largest are left out: see `at_equal_sizes`.
    """
    tested, trials = np.logical_and.reduce([own.folds >= 0 for own in held]), list[Trial]()
    if not tested.any():
        return []
    cells = np.where(tested, cells_of([own.folds + 1 for own in held]), -1)
    results = [own.result for own in held if own.result]
    for cell in np.random.default_rng(0).permutation(np.flatnonzero(np.bincount(cells[tested]))):
        test = cells == cell
        train = np.logical_and.reduce([own.allows(test) for own in held])
        codes = np.where(test, TEST, np.where(train, TRAIN, GAP)).astype(np.uint8)
        train = exclude(rows.aside(), recipe, results, Parts.of([codes]), checked=False)[0] == TRAIN
        trials += [Trial(train, test)] * bool(train.any())
        if len(trials) == k * k:
            break
    most = max((own.train.sum() for own in trials), default=0)
    return [own for own in trials if 2 * own.train.sum() >= most]


def at_equal_sizes(steps: Sequence[list[Trial]]) -> int:
    """Thin all training sets at random, in place, to the size of the smallest, which it returns.

    Otherwise a step would score lower merely because it has fewer rows to learn from.
    """
    trains, random = [own.train for step in steps for own in step], np.random.default_rng(0)
    size = min(map(np.count_nonzero, trains))
    for train in trains:
        rows = np.flatnonzero(train)
        train[random.choice(rows, len(rows) - size, replace=False)] = False
    return int(size)
