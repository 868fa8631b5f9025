"""Deals whole keys out so that the sides, or the folds, get their shares of each class's rows.

The keys of a class lie end to end round a circle, in hash order, each as long as its rows. A part
takes the keys that start in its arc, and the first arc starts at a hash of the salt and the class.
So each key has the same chance whatever its size, and a share is off by at most one key.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from astrosplit._core.errors import listing
from astrosplit.columns.classes import Classes
from astrosplit.columns.dataset import Notes
from astrosplit.columns.keys import salt_prefix
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import look_up, minimum_per_group, rows_by_side
from astrosplit.kernels.md5 import md5_hashes
from astrosplit.kernels.sorting import factorize
from astrosplit.kernels.text import Text, offsets_of
from astrosplit.parallel.executor import Executor, Parts, return_address
from astrosplit.parallel.routing import addressed, ranges_of
from astrosplit.parallel.tables import Columns, Tables, length, only

Move = tuple[int, int, int, int]  # a class, a part, which of its keys there, and the new part


def balanced(
    executor: Executor,
    groups: Parts[Columns],
    shares: Sequence[float],
    classes: Classes | None,
    salt: str | None,
    part: str,
    notes: Notes,
) -> Parts[Array]:
    """For each group's `hash`, `rows` and `class`, the index of its share.

    `part` is `side` or `fold`. Train is the last side, and keeps a key of every class. No part
    stays empty while another can spare a key.
    """
    names = [classes.names[i] for i in classes.rarity.argsort()] if classes else [""]
    turns = md5_hashes(Text.of(f"{part}:{n.lower()}" for n in names), salt_prefix(salt)) / 2**64
    sent = groups.then(lambda own: ({"groups": only(own, "hash", "rows", "class")}, None))
    shards = executor.shards_for(sum(map(length, groups)))
    received, _ = executor.shuffle("Balancing", sent, _by_range, shards)
    keys = executor.map("Balancing", _keys, received, len(names))
    rows = np.array([own["class rows"] for own in keys])
    before = Parts.of(list(rows.cumsum(axis=0) - rows))
    arcs = executor.map(
        "Balancing", _arcs, keys, before, rows.sum(axis=0), turns, np.cumsum(shares)
    )
    counts = np.array([own for _, own in arcs])
    _warn_of_rare_classes(
        counts.sum(axis=(0, 2)), names, len(shares), part, notes if classes else Notes()
    )
    moves = _moves(counts.sum(axis=0), turns, keeps_classes=part == "side")
    answers = keys.then(_moved, arcs, moves, Parts.of(list(counts.cumsum(axis=0) - counts)))
    return executor.answer("Balancing", answers, len(groups))[0].then(
        lambda own: own["groups"]["part"]
    )


def _by_range(tables: Tables, shards: int, sender: int) -> Tables:
    return {"groups": addressed(tables["groups"], ranges_of(tables["groups"]["hash"], shards))}


def _keys(tables: Tables, class_count: int) -> dict[str, Array]:
    """The distinct keys that have rows, by class and then in hash order."""
    groups = tables["groups"]
    codes, hashes = factorize(groups["hash"], groups["rows"] == 0)
    rows = np.bincount(codes + 1, groups["rows"], len(hashes) + 1)[1:]
    classes = np.zeros(len(hashes), np.int16)
    if "class" in groups:
        classes = minimum_per_group(groups["class"], codes, len(hashes), class_count).astype(
            np.int16
        )
        order, places = classes.argsort(kind="stable"), np.full(len(hashes) + 1, -1, np.int32)
        places[order] = np.arange(len(order), dtype=np.int32)
        codes, rows, classes = look_up(places, codes), rows[order], classes[order]
    totals = np.bincount(classes, rows, class_count)
    return return_address(groups) | {
        "codes": codes,
        "rows": rows,
        "class": classes,
        "class rows": totals,
    }


def _arcs(
    keys: dict[str, Array], before: Array, totals: Array, turns: Array, ends: Array
) -> tuple[Array, Array]:
    """Each key's part, and the number of keys of each class in each part."""
    classes = keys["class"]
    shifts = before - offsets_of(keys["class rows"])[:-1]
    starts = (np.cumsum(keys["rows"]) - keys["rows"] + shifts[classes]) / totals[classes]
    starts -= turns[classes]
    parts = np.searchsorted(ends[:-1], starts - np.floor(starts), side="right").astype(np.int16)
    return parts, rows_by_side(classes, len(turns), parts, len(ends))[:-1]


def _moves(counts: Array, turns: Array, keeps_classes: bool) -> list[Move]:
    """Which key moves is drawn by its rank, so that here too its size plays no part."""
    original, counts, moves = counts, counts.astype(np.int64), []
    left = counts.copy()  # of the keys that the arcs put there

    def move(kind: int, source: int, target: int) -> None:
        rank = int(turns[kind] * 2**20) + original[kind, source] - left[kind, source]
        moves.append((kind, source, rank % original[kind, source], target))
        left[kind, source] -= 1
        counts[kind, source] -= 1
        counts[kind, target] += 1

    last = counts.shape[1] - 1
    for kind in np.flatnonzero(counts.any(axis=1) & (counts[:, last] == 0) & keeps_classes):
        move(int(kind), int(counts[kind].argmax()), last)
    for empty in np.flatnonzero(~counts.any(axis=0)):
        spare = np.where(counts.sum(axis=0) > 1, left, 0)
        spare[:, last] = np.minimum(spare[:, last], counts[:, last] - keeps_classes)
        if spare.max() > 0:
            kind, source = divmod(spare.argmax(), last + 1)
            move(int(kind), int(source), int(empty))
    return moves


def _moved(
    keys: dict[str, Array], arcs: tuple[Array, Array], moves: Sequence[Move], before: Array
) -> tuple[Tables, None]:
    (arc, counts), parts = arcs, np.append(arcs[0], np.int16(0))
    firsts = offsets_of(counts.sum(axis=1))
    for kind, source, rank, target in moves:
        if 0 <= (own := rank - before[kind, source]) < counts[kind, source]:
            found = np.flatnonzero(arc[firsts[kind] : firsts[kind + 1]] == source)
            parts[firsts[kind] + found[own]] = target
    return {"groups": return_address(keys) | {"part": look_up(parts, keys["codes"])}}, None


def _warn_of_rare_classes(
    keys: Array, names: list[str], parts: int, part: str, notes: Notes
) -> None:
    for number in np.unique(keys[(keys > 0) & (keys < parts)]):
        rare = sorted(names[c] for c in np.flatnonzero(keys == number))
        groups = "one group" if number == 1 else f"{number} groups"
        subject = (
            f"Class {rare[0]} has {groups}"
            if len(rare) == 1
            else f"Classes {listing(rare[:-1])} and {rare[-1]} have {groups} each"
        )
        notes.warn(f"{subject}: too few to be in every {part}.")
