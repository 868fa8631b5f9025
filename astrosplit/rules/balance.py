"""Places whole keys so that the sides, or the folds, get their shares of rows and classes."""

from __future__ import annotations

import numpy as np

from astrosplit._core.errors import listing
from astrosplit.columns.classes import Classes
from astrosplit.columns.dataset import Notes
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.balancing import Tally, fill_folds, fill_shares, tally
from astrosplit.kernels.groupwise import look_up, rows_by_side
from astrosplit.rules.grouping import Grouping
from astrosplit.rules.sides import NEW, SIDES, Shares, sides_of


def balanced_sides(
    grouping: Grouping,
    shares: Shares,
    classes: Classes | None,
    notes: Notes,
    inherited: Array | None = None,
    weights: Array | None = None,
) -> Array:
    """Each row's code. The groups that are NEW in `inherited` fill what the others leave.

    With `weights`, each row stands for so many.
    """
    wanted, placed, new = list(shares.wanted), None, None
    if inherited is not None:
        codes = grouping.spread(inherited)
        new = codes == NEW
        kinds, count = (
            (classes.codes, len(classes.names)) if classes else (np.zeros(len(codes), np.int32), 1)
        )
        placed = rows_by_side(kinds, count, sides_of(codes), len(SIDES), weights)[:-1].T[wanted]
    counts = _tally(grouping, classes, new, weights)
    if inherited is None:
        _warn_of_rare_classes(counts, classes, len(wanted), "side", notes)
    parts = fill_shares(counts, [float(share) for share in shares.wanted.values()][:-1], placed)
    sides = np.array(wanted, np.uint8)[parts][grouping.key_ranks[0]]
    return grouping.spread(
        sides if inherited is None else np.where(inherited == NEW, sides, inherited)
    )


def fold_numbers(
    grouping: Grouping,
    k: int,
    balance: bool,
    classes: Classes | None,
    notes: Notes,
    among: Array | None = None,
) -> Array:
    """Each row's fold, or -1 if it has no key. Only the rows `among` count toward the balance."""
    if balance or classes:
        counts = _tally(grouping, classes, among)
        _warn_of_rare_classes(counts, classes, k, "fold", notes)
        folds = fill_folds(counts, k)[grouping.key_ranks[0]]
    else:
        folds = hashed_folds(grouping.positions, k)
    return look_up(np.append(folds, np.int32(-1)), grouping.labels)


def hashed_folds(positions: Array, k: int) -> Array:
    """The remainder says nothing of the side, which the leading bits decide."""
    return (positions % np.uint64(k)).astype(np.int32)


def _tally(
    grouping: Grouping, classes: Classes | None, among: Array | None, weights: Array | None = None
) -> Tally:
    ranks, count = grouping.key_ranks
    keys = look_up(np.append(ranks, np.int32(-1)), grouping.labels)
    if among is not None:
        keys[~among] = -1
    return (
        tally(keys, count, classes.codes, len(classes.names), weights)
        if classes
        else tally(keys, count, None, 1, weights)
    )


def _warn_of_rare_classes(
    counts: Tally, classes: Classes | None, parts: int, part: str, notes: Notes
) -> None:
    if classes is None:
        return
    keys = counts.class_keys
    for number in np.unique(keys[(keys > 0) & (keys < parts)]):
        names = sorted(classes.names[c] for c in np.flatnonzero(keys == number))
        groups = "one group" if number == 1 else f"{number} groups"
        subject = (
            f"Class {names[0]} has {groups}"
            if len(names) == 1
            else f"Classes {listing(names[:-1])} and {names[-1]} have {groups} each"
        )
        notes.warn(f"{subject}: too few to be in every {part}.")
