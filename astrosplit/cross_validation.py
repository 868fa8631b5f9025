"""Cross-validation under the same rules as a split."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from astrosplit._core.errors import DataError, RequestError, counted
from astrosplit.calibration.dependencies import Dependencies
from astrosplit.columns.classes import read_classes
from astrosplit.columns.dataset import Dataset
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram
from astrosplit.kernels.sky_grid import Grid
from astrosplit.rules.balance import fold_numbers
from astrosplit.rules.buffer import buffered
from astrosplit.rules.categories import Categories, Holdout
from astrosplit.rules.cut import Cut
from astrosplit.rules.grouping import Grouping
from astrosplit.rules.periods import Periods
from astrosplit.rules.recipe import MOST_FOLDS, Recipe
from astrosplit.rules.sides import GAP, NO_KEY, TEST, TRAIN
from astrosplit.rules.sources import Sources
from astrosplit.rules.timeline import Timeline
from astrosplit.rules.verdict import Verdict, cross
from astrosplit.splitting import Assignment, buffer_grid, check_ids, group_rows

DEFAULT_FOLDS = 5

# One rule's code for each row in a given fold: TRAIN, TEST, or a reason.
FoldRule = Callable[[int], Array]


@dataclass(frozen=True)
class Folds:
    """Train and test row numbers for each fold. Give it to scikit-learn as `cv=`."""

    rows: int
    k: int
    _rules: list[FoldRule]
    _held_out: Array  # rows of the final test, which no fold sees
    _grid: Grid | None

    def __len__(self) -> int:
        return self.k

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        for fold in range(self.k):
            outcomes = self._outcomes(fold)
            yield np.flatnonzero(outcomes == TRAIN), np.flatnonzero(outcomes == TEST)

    def __repr__(self) -> str:
        return f"Folds(k={self.k}, rows={self.rows})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled or copied, as by `sklearn.clone`, it holds just its outcomes."""
        outcomes = [self._outcomes(fold) for fold in range(self.k)]
        return Folds, (self.rows, self.k, [outcomes.__getitem__], self._held_out, None)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.k

    def split(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[Array, Array]]:
        rows = self.rows if X is None else X.shape[0] if hasattr(X, "shape") else len(X)
        if rows != self.rows:
            raise RequestError(
                f"These folds were made for {self.rows:,} rows, and X has {rows:,}.",
                "Make the folds from the very rows, in the same order, that X holds.",
            )
        return iter(self)

    def _outcomes(self, fold: int) -> Array:
        outcomes = cross([Verdict("", rule(fold), False) for rule in self._rules])
        outcomes[self._held_out] = GAP
        return outcomes if self._grid is None else buffered(outcomes, self._grid)


def make_folds(data: Dataset, recipe: Recipe, window: str | None) -> Folds:
    """Fold `i` tests the rows that all rules put in their fold `i`, and trains where all allow."""
    rules = recipe.deciding
    if all(isinstance(rule, Holdout) for rule in rules):
        raise RequestError(
            "A Holdout only keeps its rows out of the folds.",
            "Add a rule that makes folds. Categories leaves one value out at a time.",
        )
    if window is not None and not any(isinstance(rule, Cut) for rule in rules):
        raise RequestError("A window slides along a Cut, and there is none.", "Add Cut('mjd').")
    classes = read_classes(data, recipe.stratify, recipe.bins) if recipe.stratify else None
    dependencies = Dependencies(data, recipe.inspection)
    groupings = {
        r: group_rows(r, data, recipe, dependencies)
        for r in rules
        if not isinstance(r, Cut | Holdout)
    }
    timelines = {rule: rule.timeline(data) for rule in rules if isinstance(rule, Cut)}
    development = np.ones(data.rows, bool)
    for rule in rules:
        if isinstance(rule, Holdout):
            development &= rule.decide(data).codes < TEST
        elif isinstance(rule, Cut) and (rule.future or rule.test_from is not None):
            final = replace(rule, validation_from=None).resolved(
                timelines[rule].edges_before, recipe.shares
            )
            development &= final.decide(data, timelines[rule]).codes < TEST
    values = [
        np.count_nonzero(histogram(grouping.labels[development], grouping.count))
        for rule, grouping in groupings.items()
        if isinstance(rule, Categories)
    ]
    k = recipe.folds or (int(np.clip(min(values), 2, MOST_FOLDS)) if values else DEFAULT_FOLDS)

    fold_rules: list[FoldRule] = []
    for rule in rules:
        if isinstance(rule, Cut):
            fold_rules.append(_time_windows(rule, timelines[rule], k, window, development))
        elif not isinstance(rule, Holdout):
            balance = recipe.balances(rule)
            numbers = fold_numbers(groupings[rule], k, balance, classes, data.notes, development)
            check_ids(rule, data, groupings[rule], numbers)
            _check_groups_fill(numbers[development], k, groupings[rule])
            fold_rules.append(partial(_one_against_the_rest, numbers))
    folds = Folds(data.rows, k, fold_rules, np.flatnonzero(~development), buffer_grid(data, recipe))
    if len(rules) > 1 or timelines or recipe.buffer_deg:
        for fold, (train, test) in enumerate(folds):
            if not (len(train) and len(test)):
                raise DataError(
                    f"Fold {fold} of {k} has {len(train):,} train and {len(test):,} test rows.",
                    "Ask for fewer folds, a shorter gap or buffer, or fewer rules.",
                )
    return folds


def development_folds(assignment: Assignment) -> Array | None:
    """A fold for each train and validation row, and -1 for the others.

    One column can follow one rule only: the sources if there are any, else the first rule.
    """
    data, recipe, grouping = assignment.data, assignment.recipe, assignment.grouping
    if (k := recipe.folds) is None:
        return None
    development = assignment.outcomes < TEST
    if grouping is None:
        cut = next(rule for rule in recipe.rules if isinstance(rule, Cut))
        timeline = cut.timeline(data)
        numbers, noun = np.zeros(data.rows, np.int32), "stretches of the cut's column, in order,"
        for edge in timeline.edges_near([i / k for i in range(1, k)], development):
            numbers += ~timeline.before(edge)
    else:
        balance = folds_are_balanced(recipe)
        numbers = fold_numbers(grouping, k, balance, assignment.classes, data.notes, development)
        _check_groups_fill(numbers[development], k, grouping)
        noun = f"{grouping.noun}s"
    data.notes.findings.append(describe_folds(recipe, noun))
    return np.where(development, numbers, np.int32(-1))


def folds_are_balanced(recipe: Recipe) -> bool:
    first = recipe.sources or next((r for r in recipe.rules if not isinstance(r, Cut)), None)
    return bool(recipe.balance or recipe.stratify) or not isinstance(first, Sources | Periods)


def describe_folds(recipe: Recipe, groups: str) -> str:
    others = " They follow no other rule; asp.folds crosses them all." * (len(recipe.rules) > 1)
    return f"The {recipe.folds} folds keep {groups} whole.{others}"


def _one_against_the_rest(numbers: Array, fold: int) -> Array:
    codes = (numbers == fold).view(np.uint8) * np.uint8(TEST)
    codes[numbers < 0] = NO_KEY
    return codes


def _time_windows(
    cut: Cut, timeline: Timeline, k: int, window: str | None, among: Array
) -> FoldRule:
    """Of k + 1 stretches with about equal rows, fold `i` tests the one after the first `i + 1`."""
    edges = timeline.edges_near([i / (k + 1) for i in range(1, k + 1)], among)

    def codes_in(fold: int) -> Array:
        codes = timeline.sides({TEST: edges[fold]}, cut.gap)
        if fold + 1 < k:
            codes[~timeline.before(edges[fold + 1])] = GAP
        if window is not None:
            codes[timeline.before(edges[fold], cut.gap, window)] = GAP
        return codes

    return codes_in


def _check_groups_fill(numbers: Array, k: int, grouping: Grouping) -> None:
    check_filled(histogram(numbers, k), counted(grouping.count, grouping.noun))


def check_filled(rows: Array, groups: str) -> None:
    """`rows` are those of each fold, and `groups` says how many the data hold."""
    if empty := np.count_nonzero(rows == 0):
        raise DataError(
            f"{empty} of the {len(rows)} folds came out empty: the data hold {groups}.",
            "Ask for fewer folds,",
            ("or fill them evenly", "--balance"),
        )
