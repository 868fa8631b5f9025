"""Gives a rule's groups their sides, and tells every partition those of its rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from astrosplit._core.resources import require_memory
from astrosplit.columns.classes import Classes
from astrosplit.columns.dataset import Notes
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import histogram, look_up
from astrosplit.kernels.sorting import factorize_together
from astrosplit.partitioned.items import Linking, rows_of
from astrosplit.partitioned.job import Job, shards_of
from astrosplit.partitioned.linking import Linked, Stitches, find_groups, number_groups
from astrosplit.partitioned.shelf import Columns, Exchange, distinct_rows, stacked_columns, taken
from astrosplit.releases.remembered import sides_by_hash, with_sides_of_known_keys
from astrosplit.rules.balance import balanced_sides, hashed_folds
from astrosplit.rules.grouping import Grouping
from astrosplit.rules.sides import NEW, NO_KEY, SIDES, VALIDATION, Shares, sides_of

_BYTES_A_TALLY = 120


class ShardGroups(NamedTuple):
    """A shard's own groups, as parts of the whole. It lies on the shelf."""

    numbers: Array
    keys: Array
    inherited: Array
    has_rows: Array
    counted: Array  # whether it has rows, and stands for the whole


class RowGroups(NamedTuple):
    """A partition's rows. Those with no key are in group -1."""

    groups: Array
    codes: Array
    folds: Array | None


class _Counts(NamedTuple):
    known: int
    validates: bool
    largest: tuple[int, int]  # the rows and the number of a group
    tallies: int


@dataclass(frozen=True)
class Placed:
    """One rule's groups, once every row can learn its own."""

    job: Job
    linking: Linking
    count: int  # of the groups that have rows
    keys: int
    known: int  # to the memory
    validates: bool  # whether any inherits the validation side
    largest: tuple[int, int]
    balanced: bool
    by_side: list[int]  # the groups that this rule alone puts on each side

    def of_rows(self, partition: int) -> RowGroups:
        slots, homes = self.job.shelf.get("slots", partition)
        replies = self.linking.exchange(self.job).replies("replies").receive(partition)

        def spread(name: str, keyless: int, dtype: type) -> Array:
            values: Array = np.full(len(homes) + 1, keyless, dtype)
            values[replies.get("slot", [])] = replies.get(name, 0)
            return look_up(values, slots)

        folds = spread("fold", -1, np.int32) if self.job.plan.recipe.folds else None
        return RowGroups(spread("group", -1, np.int64), spread("code", NO_KEY, np.uint8), folds)


def place_groups(job: Job, linking: Linking, shares: Shares, balance: bool, notes: Notes) -> Placed:
    count = find_groups(job, linking, notes)
    found = job.map("Placing", _settle, linking.shards, linking, balance)
    keys = (
        count
        if linking.has_one_name
        else sum(job.map("Placing", _count_keys, linking.shards, linking))
    )
    if balance and count:
        tallies = sum(own.tallies for own in found)
        work = f"Balancing {count:,} groups"
        require_memory(tallies * _BYTES_A_TALLY, work, "So many meet the shares by hash alone.")
        _balance(job, linking, count, shares, notes)
    by_side = np.sum(job.map("Placing", _reply, linking.shards, linking, shares, balance), axis=0)
    known, validates, largest, _ = zip(*found, strict=True)
    return Placed(
        job,
        linking,
        count,
        keys,
        sum(known),
        any(validates),
        max(largest),
        balance,
        by_side.tolist(),
    )


def _keys_exchange(job: Job, linking: Linking) -> Exchange:
    return Exchange(job.shelf, "keys", linking.shards, linking.shards)


def _settle(job: Job, linking: Linking, balance: bool, shard: int) -> _Counts:
    linked: Linked = job.shelf.get("linked", shard)
    stitches: Stitches = job.shelf.get("stitches", shard)
    options = linking.cell_order, job.plan.recipe.salt
    (keys, inherited), rows = linked.traits.settled(*options), linked.traits.rows.copy()
    counted, numbers = np.ones(len(rows), bool), np.zeros(len(rows), np.int64)
    counted[stitches.groups] = False
    numbers[counted] = number_groups(rows[counted], stitches.first_numbers)
    keys[stitches.groups], inherited[stitches.groups] = stitches.traits.settled(*options)
    numbers[stitches.groups], rows[stitches.groups] = stitches.numbers, stitches.traits.rows
    counted[stitches.groups] = stitches.leading
    counted &= rows > 0
    job.shelf.put("groups", shard, ShardGroups(numbers, keys, inherited, rows > 0, counted))
    if not linking.has_one_name:
        to = shards_of(keys[counted], linking.shards)
        _keys_exchange(job, linking).send(shard, {"key": keys[counted]}, to)
    tallies = 0
    if balance:
        tally = _tally(linked.today, {"group": numbers, "key": keys, "inherited": inherited})
        items = linking.exchange(job).receive(shard) if linking.remembered else {}
        old = {n: items[n][items["old"] != 0] for n in ("old_key", "old_side") if "old" in items}
        job.shelf.put("tally", shard, (tally, distinct_rows(old, list(old))[0] if old else {}))
        tallies = len(tally.get("rows", ()))
    largest = (int(rows.max()), int(numbers[rows.argmax()])) if len(rows) else (0, 0)
    return _Counts(
        int((inherited[counted] != NEW).sum()), VALIDATION in inherited, largest, tallies
    )


def _tally(today: Columns, of_groups: Columns) -> Columns:
    """The rows of each group in each class."""
    if not len(today["label"]):
        return {}
    cells, codes = distinct_rows(today, [name for name in ("label", "class") if name in today])
    classes = {"class": cells["class"]} if "class" in cells else {}
    rows = np.bincount(codes, rows_of(today)).astype(np.int64)
    return taken(of_groups, cells["label"]) | classes | {"rows": rows}


def _count_keys(job: Job, linking: Linking, shard: int) -> int:
    received = _keys_exchange(job, linking).receive(shard)
    return factorize_together([received["key"]])[1] if received else 0


def _balance(job: Job, linking: Linking, count: int, shares: Shares, notes: Notes) -> None:
    """The keys are filled in one after another, so their counts come to one process."""
    parts = [job.shelf.get("tally", shard) for shard in range(linking.shards)]
    tally, old = (
        stacked_columns([own for own in side if own]) for side in zip(*parts, strict=True)
    )
    labels, keys, inherited = tally["group"].astype(np.int32), np.zeros(count, np.uint64), None
    keys[labels] = tally["key"]
    if old:
        inherited = np.zeros(count, np.uint8)
        inherited[labels] = tally["inherited"]
        inherited = with_sides_of_known_keys(inherited, keys, old["old_key"], old["old_side"])
    classes = Classes(tally["class"], linking.classes.names) if linking.classes else None
    grouping, codes = Grouping((labels, keys), "", str), np.zeros(count, np.uint8)
    codes[labels] = balanced_sides(grouping, shares, classes, notes, inherited, tally["rows"])
    job.shelf.put("balanced", 0, codes)


def codes_of(job: Job, groups: ShardGroups, shares: Shares, balance: bool) -> Array:
    codes = sides_by_hash(groups.keys, groups.inherited, shares)
    if balance and groups.has_rows.any():
        codes[groups.has_rows] = job.shelf.get("balanced")[groups.numbers[groups.has_rows]]
    return codes


def _reply(job: Job, linking: Linking, shares: Shares, balance: bool, shard: int) -> Array:
    """Returns the number of groups on each side."""
    today, groups = job.shelf.get("linked", shard).today, job.shelf.get("groups", shard)
    found = {"group": groups.numbers, "code": codes_of(job, groups, shares, balance)}
    if k := job.plan.recipe.folds:
        found["fold"] = hashed_folds(groups.keys, k)
    nobody = np.zeros(0, np.int32)
    reply = taken(found, today["label"]) | {"slot": today.get("slot", nobody)}
    linking.exchange(job).replies("replies").send(shard, reply, today.get("sender", nobody))
    return histogram(sides_of(found["code"][groups.counted]), len(SIDES))
