"""Cross-validation under the same rules as a split."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from astrosplit._core.errors import DataError, RequestError, counted
from astrosplit.columns.classes import Classes, read_classes
from astrosplit.columns.dataset import Dataset
from astrosplit.columns.partitions import Partitions
from astrosplit.engine.assign import Placement, RuleResult, group_only, judge_twins
from astrosplit.engine.assignment import Assignment
from astrosplit.engine.balance import balanced
from astrosplit.engine.exclude import exclude
from astrosplit.engine.group import per_row, rarest_classes
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram
from astrosplit.parallel.executor import Parts
from astrosplit.parallel.tables import Columns
from astrosplit.rules.recipe import MOST_FOLDS, Recipe
from astrosplit.rules.rule import FoldCodes
from astrosplit.rules.sides import GAP, NO_KEY, TEST, TRAIN, cross

DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Folds:
    """What `folds` returns. Give it to scikit-learn as ``cv=``, or loop over it.

    Attributes
    ----------
    rows : int
        The number of rows in the table.
    k : int
        The number of folds.

    Examples
    --------
    >>> import astrosplit as asp
    >>> for train, test in asp.folds({"ccd": [1, 1, 2, 2]}, asp.Categories("ccd")):
    ...     print(train, test)
    [2 3] [0 1]
    [0 1] [2 3]
    """

    rows: int
    k: int
    _outcomes: FoldCodes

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
        return Folds, (self.rows, self.k, outcomes.__getitem__)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds. scikit-learn calls this."""
        return self.k

    def split(
        self, X: Any = None, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[Array, Array]]:
        """Yield the train and test row numbers of each fold. `X` must have the same rows."""
        rows = self.rows if X is None else X.shape[0] if hasattr(X, "shape") else len(X)
        if rows != self.rows:
            raise RequestError(
                f"These folds were made for {self.rows:,} rows, and X has {rows:,}.",
                "Make the folds from the same rows as X, in the same order.",
            )
        return iter(self)


def make_folds(rows: Partitions, recipe: Recipe, window: str | None) -> Folds:
    """Fold `i` tests the rows that all rules put in their fold `i`, and trains where all allow."""
    if window is not None and not recipe.cuts:
        raise RequestError("window= needs a Cut among the rules.", "Add Cut('mjd').")
    classes = read_classes(rows, recipe.stratify, recipe.bins) if recipe.stratify else None
    development, results = np.ones(rows.count, bool), []
    for rule in recipe.deciding:
        if rule.hashed and (
            linker := rule.resolved(rows, recipe, False).linker(rows, recipe, None)
        ):
            placement = group_only(rows, linker, twins=True)
            results.append(RuleResult(rule, Parts.of([]), False, placement))
            judge_twins(rows, placement, recipe, None)
        elif final := rule.final_test:
            development &= (
                rows.map("Deciding", final.resolved(rows, recipe, False).decide)[0] < TEST
            )
    values = [
        np.count_nonzero(
            histogram(own.placement.groups.labels[0][development], own.placement.counts.total)
        )
        for own in results
        if own.placement and own.rule.always_balanced
    ]
    k = recipe.folds or (int(np.clip(min(values), 2, MOST_FOLDS)) if values else DEFAULT_FOLDS)
    among = Parts.of([development])
    numbers = [_fold_numbers(rows, recipe, own, k, classes, among)[0] for own in results]
    of_rules: list[FoldCodes] = [partial(_one_against_the_rest, own) for own in numbers]
    windows = [
        *filter(None, (rule.windows(rows, k, window, development) for rule in recipe.deciding))
    ]
    if not (of_rules := [*of_rules, *windows]):
        raise RequestError(
            "A Holdout only keeps its rows out of the folds.",
            "Add a rule that makes folds. Categories leaves one value out at a time.",
        )
    held_out = np.flatnonzero(~development)

    def outcomes(fold: int) -> Array:
        codes = cross([own(fold) for own in of_rules], [False] * len(of_rules))
        codes[held_out] = GAP
        return exclude(rows.aside(), recipe, results, Parts.of([codes]), checked=False)[0]

    folds = Folds(rows.count, k, outcomes)
    if len(of_rules) > 1 or windows or _excludes(recipe, results):
        for fold, (train, test) in enumerate(folds):
            if not (len(train) and len(test)):
                raise DataError(
                    f"Fold {fold} of {k} has {len(train):,} train and {len(test):,} test rows.",
                    "Ask for fewer folds, a shorter gap or buffer, or fewer rules or purges.",
                )
    return folds


def development_folds(made: Assignment) -> Parts[Array]:
    """A fold for each train and validation row, and -1 for the others.

    One column can follow one rule only: the sources if there are any, else the first rule.
    """
    rows, recipe, k = made.rows, made.recipe, made.recipe.folds or 0
    among = made.outcomes.then(lambda own: own < TEST)
    if result := next(
        (own for own in made.results if own.placement and own.placement is made.placement), None
    ):
        numbers = _fold_numbers(rows, recipe, result, k, made.classes, among)
        noun = f"{result.placement.groups.linker.noun}s" if result.placement else ""
    else:
        cut, noun = recipe.cuts[0], "stretches of the cut's column, in order,"
        edges = cut.edges_near(rows, [i / k for i in range(1, k)], among)
        numbers = rows.map(
            "Folding",
            lambda data: np.count_nonzero([~cut.timeline(data).before(e) for e in edges], 0).astype(
                "i4"
            ),
        )
    folds = rows.executor.map(
        "Folding", lambda own, mask: np.where(mask, own, np.int32(-1)), numbers, among
    )
    others = " They follow no other rule; asp.folds crosses them all." * (len(recipe.rules) > 1)
    rows.notes.findings.append(f"The {k} folds keep {noun} whole.{others}")
    if not _excludes(recipe, made.results):
        return folds
    for fold in range(k - 1):  # each fold is held out from the later ones, as a test would be
        codes = folds.then(
            lambda own, at=fold: np.select([own == at, own > at], [TEST, TRAIN], GAP).astype(
                np.uint8
            )
        )
        after = exclude(rows.aside(), recipe, made.results, codes, checked=False)
        folds = rows.executor.map(
            "Folding", lambda own, a, b: np.where(a == b, own, np.int32(-1)), folds, codes, after
        )
    filled = folds.then(histogram, k).total()
    _check_filled(
        filled, "rows that lie too close or share too much", "or a shorter buffer or gap."
    )
    if lost := made.counts[:TEST].sum() - filled.sum():
        rows.notes.findings.append(
            f"The buffer, gap or purge leaves {counted(lost, 'development row')} in no fold."
        )
    return folds


def _excludes(recipe: Recipe, results: Any) -> bool:
    return bool(recipe.purge) or any(
        own.placement and own.placement.groups.linker.margin_deg for own in results
    )


def _fold_numbers(
    rows: Partitions,
    recipe: Recipe,
    result: RuleResult,
    k: int,
    classes: Classes | None,
    among: Parts[Array],
) -> Parts[Array]:
    """Each row's fold, or -1 if it has no key. Only the rows `among` count toward a balance."""
    placement, executor = result.placement, rows.executor
    assert isinstance(placement, Placement)
    groups, hashes = placement.groups, placement.wholes.then(lambda own: own["hash"])
    hashes = placement.twins.least(hashes) if placement.twins else hashes  # twins share a fold
    local = groups.to_local(groups.to_pieces(hashes.then(lambda own: {"hash": own})))
    if recipe.balances(result.rule) or not result.rule.hashed:
        weighed = executor.map("Folding", _weighed, rows.data, groups.labels, local, among, classes)
        folds = balanced(executor, weighed, [1 / k] * k, classes, recipe.salt, "fold", rows.notes)
    else:  # the remainder says nothing of the side, which the leading bits decide
        folds = local.then(lambda own: own["hash"] % np.uint64(k))
    numbers = executor.map(
        "Folding",
        lambda labels, own: per_row(labels, own.astype(np.int32), -1),
        groups.labels,
        folds,
    )
    filled = numbers.then(
        lambda own, mask: histogram(own if mask.all() else own[mask], k), among
    ).total()
    _check_filled(
        filled,
        counted(placement.counts.total, groups.linker.noun),
        ("or fill them evenly", "--balance"),
    )
    return numbers


def _weighed(
    data: Dataset, labels: Array, local: Columns, among: Array, classes: Classes | None
) -> Columns:
    labeling = labels if among.all() else np.where(among, labels, np.int32(-1)), len(local["hash"])
    own = local | {"rows": histogram(*labeling)}
    return own | {"class": rarest_classes(classes, data.aside(), labeling)} if classes else own


def _one_against_the_rest(numbers: Array, fold: int) -> Array:
    codes = (numbers == fold).view(np.uint8) * np.uint8(TEST)
    codes[numbers < 0] = NO_KEY
    return codes


def _check_filled(rows: Array, held: str, remedy: Any) -> None:
    if empty := np.count_nonzero(rows == 0):
        raise DataError(
            f"{empty} of the {len(rows)} folds came out empty: the data hold {held}.",
            "Ask for fewer folds,",
            remedy,
        )
