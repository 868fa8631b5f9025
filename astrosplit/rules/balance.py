"""Places whole keys so that the sides, or the folds, get their shares of rows and classes."""

from __future__ import annotations

import numpy as np

from astrosplit.columns.classes import Classes
from astrosplit.columns.dataset import Notes
from astrosplit.errors import listing
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.balancing import Tally, fill_folds, fill_shares, tally
from astrosplit.kernels.groupwise import look_up
from astrosplit.rules.grouping import Grouping
from astrosplit.rules.sides import Shares


def balanced_sides(
    grouping: Grouping, shares: Shares, classes: Classes | None, notes: Notes
) -> Array:
    """Each row's code."""
    counts = _tally(grouping, classes)
    _warn_of_rare_classes(counts, classes, len(shares.wanted), "side", notes)
    parts = fill_shares(counts, [float(share) for share in shares.wanted.values()][:-1])
    sides = np.array(list(shares.wanted), np.uint8)[parts]
    return grouping.spread(sides[grouping.key_ranks[0]])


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
        # The remainder says nothing of the side, which the leading bits decide.
        folds = (grouping.positions % np.uint64(k)).astype(np.int32)
    return look_up(np.append(folds, np.int32(-1)), grouping.labels)


def _tally(grouping: Grouping, classes: Classes | None, among: Array | None = None) -> Tally:
    ranks, count = grouping.key_ranks
    keys = look_up(np.append(ranks, np.int32(-1)), grouping.labels)
    if among is not None:
        keys[~among] = -1
    return (
        tally(keys, count, classes.codes, len(classes.names))
        if classes
        else tally(keys, count, None)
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
