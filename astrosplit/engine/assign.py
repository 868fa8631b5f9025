"""Stage 3: what one rule says of each row. A group inherits a side, or its hash gives one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from astrosplit._core.errors import DataError, counted
from astrosplit.auditing.leaks import Overlap, compare_sides
from astrosplit.columns.classes import Classes
from astrosplit.columns.keys import Keys
from astrosplit.columns.partitions import Partitions
from astrosplit.engine.balance import balanced
from astrosplit.engine.group import SIDE_BITS, Groups, group_rows, per_row
from astrosplit.engine.recall import Earlier
from astrosplit.engine.twins import Twins, find_twins
from astrosplit.kernels.arrays import MAX_ROWS, Array
from astrosplit.kernels.groupwise import histogram, majority
from astrosplit.kernels.text import offsets_of
from astrosplit.parallel.executor import Parts
from astrosplit.parallel.reductions import count_distinct
from astrosplit.parallel.tables import Columns, Tables, length, only
from astrosplit.rules.cut import FirstSides
from astrosplit.rules.input_match import check_ids_meet
from astrosplit.rules.recipe import Recipe
from astrosplit.rules.rule import Linker, Rule
from astrosplit.rules.sides import (
    CODES,
    CONFLICT,
    NEW,
    NO_KEY,
    TEST,
    TRAIN,
    TWIN,
    VALIDATION,
    Shares,
)

MOST_TWINS = 0.05
_FEWEST_NEW_TWINS = 5  # a small release may hold a few by chance
# From the remembered sides of a group, as bits, to the code that it takes.
INHERITED = np.full(256, CONFLICT, np.uint8)
INHERITED[[0, *SIDE_BITS[[TRAIN, VALIDATION, TEST, TWIN]]]] = NEW, TRAIN, VALIDATION, TEST, TWIN
# Whose side a chain of twins keeps: what was trained on cannot be unseen, and else the most
# held-out side wins. The first four are remembered groups, and the next three new ones.
_PRECEDENCE = np.array([TRAIN, VALIDATION, TEST, TWIN, TEST, VALIDATION, TRAIN], np.uint8)


class GroupCounts(NamedTuple):
    """Of the groups that have rows today."""

    by_code: Array
    known: int  # to the memory
    hashes: tuple[int, int]  # the least and the greatest
    largest: tuple[int, int]  # the rows and the number of a group
    remembers_validation: bool

    @property
    def total(self) -> int:
        return int(self.by_code.sum())


@dataclass(frozen=True)
class Placement:
    """Groups with their sides. Each value is worked out on first use."""

    rows: Partitions
    groups: Groups
    codes: Parts[Array]  # of the whole groups
    twins: Twins | None = None

    @cached_property
    def wholes(self) -> Parts[Columns]:
        """Each group's `code`, `hash` and `number`. Those with rows today are numbered first."""
        executor, wholes = self.rows.executor, self.groups.wholes
        sizes = np.array([*executor.map("Placing", _present_and_absent, wholes)])
        firsts = offsets_of(sizes.T.ravel()).astype(
            np.int64 if sizes.sum() + self.rows.count > MAX_ROWS else np.int32
        )
        return executor.lazy(
            _numbered, wholes, self.codes, Parts.of([*firsts[:-1].reshape(2, -1).T])
        )

    @cached_property
    def pieces(self) -> Parts[Columns]:
        return self.groups.to_pieces(
            self.wholes.then(only, "code", "hash", "number", "present", "seen")
        )

    @cached_property
    def local(self) -> Parts[Columns]:
        return self.groups.to_local(self.pieces.then(only, "code", "number", "seen"))

    @cached_property
    def counts(self) -> GroupCounts:
        by_code, known, hashes, largest, validation = zip(
            *self.rows.executor.map("Counting", _count, self.groups.wholes, self.wholes),
            strict=True,
        )
        ends = min(low for low, _ in hashes), max(high for _, high in hashes)
        return GroupCounts(np.sum(by_code, 0), sum(known), ends, max(largest), any(validation))

    @cached_property
    def keys(self) -> int:
        """Neighbouring groups can have one key."""
        if self.groups.linker.has_one_name:
            return self.counts.total
        hashes = self.wholes.then(
            lambda own: own["hash"][own.get("present", np.uint8(1)) > 0].ravel()
        )
        return count_distinct(self.rows.executor, hashes, self.counts.total)

    @cached_property
    def dominance(self) -> str | None:
        """The group that has over half of the rows, in words, if there is one."""
        rows, describe = self.rows.aside(), self.groups.linker.describe
        if alone := self.groups.alone:
            keys = alone.known if isinstance(alone.known, Keys) else None
            mask = majority(keys.hashes if keys else alone.labels)
            if mask is None or (keys.missing if keys else alone.labels < 0)[mask.argmax()]:
                return None
            count, links = int(mask.sum()), describe(rows.data[0].aside(), int(mask.argmax()))
        else:
            count, number = self.counts.largest
            if 2 * count <= rows.count:
                return None
            found = rows.map(
                "Counting",
                lambda data, own: (
                    describe(data, int((own == number).argmax())) if number in own else ""
                ),
                self.of_rows("number", -1),
            )
            links = next(filter(None, found))
        return f"has {count:,} of the {rows.count:,} rows, held together by {links}"

    def of_rows(self, column: str, keyless: int) -> Parts[Array]:
        if column == "number" and self.groups.alone:
            return self.groups.labels
        return self.groups.labels.then(
            lambda labels, own: per_row(labels, own[column], keyless), self.local
        )

    def overlap(self, outcomes: Parts[Array]) -> Overlap:
        """The groups that the sides share."""
        keyed = self.groups.labels.then(
            lambda labels, own: (labels, own["number"], own.get("seen")), self.local
        )
        return compare_sides(self.rows.executor, keyed, outcomes)

    def spread(self, values: Parts[Array], keyless: int) -> Parts[Array]:
        """A value for each row, from one for each whole group."""
        local = self.groups.to_local(self.groups.to_pieces(values.then(lambda own: {"value": own})))
        return self.groups.labels.then(
            lambda labels, own: per_row(labels, own["value"], keyless), local
        )


@dataclass(frozen=True)
class RuleResult:
    """A side or a reason for each row. With no validation part, TRAIN allows validation too."""

    rule: Rule
    codes: Parts[Array]
    validates: bool
    placement: Placement | None
    remembered: Parts[Tables] | None = None


def apply_rule(
    rows: Partitions, rule: Rule, recipe: Recipe, classes: Classes | None, earlier: Earlier | None
) -> RuleResult:
    remembered, shares = earlier.of(rule.memory_name) if earlier else None, recipe.shares
    linker = rule.linker(rows, recipe, remembered)
    if not rule.hashed:
        codes = rows.map("Deciding", rule.decide)
        placement = group_only(rows, linker) if linker else None
        return RuleResult(rule, codes, rule.names_validation, placement)
    assert linker is not None
    # Under a memory, newcomers take their plain hash, so that their side is known beforehand.
    balances = recipe.balances(rule) and not rule.report_only
    fills, classes = balances and not remembered, classes if balances and not remembered else None
    first = FirstSides(recipe.cuts[0]) if recipe.first_seen and rule is recipe.sources else None
    more = earlier.memory.rows if earlier and remembered else 0
    groups = group_rows(rows, linker, remembered, more, balances, first or classes)
    if first:
        codes = rows.executor.lazy(_by_first_row, groups.wholes, bool(earlier and earlier.advanced))
    else:
        codes = rows.executor.lazy(_by_hash, groups.wholes, shares)
    if fills:
        sides, wanted = np.array([*shares.wanted], np.uint8), [*map(float, shares.wanted.values())]
        parts = balanced(
            rows.executor, groups.wholes, wanted, classes, recipe.salt, "side", rows.notes
        )
        codes = rows.executor.lazy(sides.take, parts)
    twins = find_twins(rows, groups) if linker.checks_twins else None
    placement = Placement(
        rows, groups, _without_twins(groups, codes, twins) if twins else codes, twins
    )
    if not (earlier and earlier.asks_only):
        judge_twins(rows, placement, recipe, remembered)
    if (
        groups.alone
        and isinstance(keys := groups.alone.known, Keys)
        and not (fills or twins or first)
    ):
        of_rows = shares.by_hash(keys.hashes)  # no need to number the groups
        of_rows[keys.missing] = NO_KEY
        codes = Parts.of([of_rows])
    else:
        codes = rows.executor.lazy(lambda own: own, placement.of_rows("code", NO_KEY))
    if first:
        return RuleResult(rule, codes, first.cut.names_validation, placement, remembered)
    # After a fresh test there is a validation side, whatever its share.
    validates = shares.validation > 0 or bool(remembered and placement.counts.remembers_validation)
    return RuleResult(rule, codes, validates, placement, remembered)


def group_only(rows: Partitions, linker: Linker, twins: bool = False) -> Placement:
    """Groups whose sides something else decides."""
    groups = group_rows(rows, linker)
    codes = groups.wholes.then(lambda own: np.zeros(length(own), np.uint8))
    return Placement(
        rows, groups, codes, find_twins(rows, groups) if twins and linker.checks_twins else None
    )


def _by_hash(wholes: Columns, shares: Shares) -> Array:
    return _unless_remembered(wholes, shares.by_hash(wholes["hash"]))


def _by_first_row(wholes: Columns, advanced: bool) -> Array:
    """After a cut has moved, an earlier source that today's rows show before validation trains."""
    first = np.where(wholes["class"] > TEST, TRAIN, wholes["class"]).astype(np.uint8)  # no rows
    codes = _unless_remembered(wholes, first)
    return np.where(codes <= TEST, np.minimum(codes, first), codes) if advanced else codes


def _unless_remembered(wholes: Columns, codes: Array) -> Array:
    """A group that touches one remembered side inherits it. Several sides make a conflict."""
    if "sides" not in wholes:
        return codes
    return np.where(wholes["sides"], INHERITED[wholes["sides"]], codes)


def _without_twins(groups: Groups, codes: Parts[Array], twins: Twins) -> Parts[Array]:
    """Twins keep their sides only if they agree with the one that takes precedence."""

    def precedence(wholes: Columns, own: Array) -> Array:
        remembered = np.where(own == CONFLICT, TRAIN, np.minimum(own, 3))
        ranks = np.where(wholes.get("sides", 0), remembered, 6 - np.minimum(own, TEST))
        return np.where(own == TWIN, np.uint8(7), ranks.astype(np.uint8))

    def excluded(own: Array, least: Array) -> Array:
        kept = _PRECEDENCE.take(least, mode="clip")
        return np.where((own <= TEST) & (own != kept), np.uint8(TWIN), own)

    least = twins.least(groups.wholes.then(precedence, codes))
    return groups.executor.map("Comparing twins", excluded, codes, least)


def judge_twins(
    rows: Partitions, placement: Placement, recipe: Recipe, remembered: Parts[Tables] | None
) -> None:
    """Refuse ids that do not name stars. Else say how many twins there are."""
    if not (placement.twins and recipe.sources):
        return
    groups, twins, counts = placement.groups, placement.twins, placement.counts

    def today(wholes: Columns, found: Columns) -> Array:
        """1 for a twin that has rows today, and 2 if it is also new and close to the other."""
        marks, own = np.zeros(length(wholes), np.uint8), found["index"]
        new = wholes["sides"][own] == 0 if "sides" in wholes else True
        marks[own] = (1 + (found["close"] & new)) * (
            wholes["rows"][own] > 0 if "rows" in wholes else 1
        )
        return marks

    marks = rows.executor.map("Comparing twins", today, groups.wholes, twins.found)
    _, near, close = marks.then(histogram, 3).total()
    # Ids that differ may yet have met, as aliases or as spellings. Few twins are then left.
    loosely = recipe.sources.aliases or groups.linker.checks_spellings
    if not loosely or near + close > MOST_TWINS * counts.total:
        check_ids_meet(rows, groups.linker, remembered)  # type: ignore[arg-type]
    if close > max(MOST_TWINS * counts.total, bool(remembered) * _FEWEST_NEW_TWINS):
        guilty = placement.spread(marks, 0).then(
            lambda own, at: np.flatnonzero(own > 1) + at, Parts.of(rows.starts[:-1])
        )
        raise DataError(
            f"{', '.join(recipe.sources.ids)!r} does not name one star: {close:,} of "
            f'{counts.total:,} ids lie within 0.5" of another id.',
            ("Link old and new ids", "--aliases FILE")
            if remembered
            else ("Link them by position", "--radius 1arcsec"),
            ("or use the ids as they are", "--trust-id"),
            rows=np.concatenate([*guilty]),
        )
    found = f'{near + close:,} of {counts.total:,} ids lie within 1" of another id'
    if lost := counts.by_code[TWIN]:
        rows.notes.warn(
            f"{found}, and {counted(lost, 'such twin')} had to be excluded. "
            "--radius 1arcsec would keep twins together instead."
        )
    elif near + close:
        rows.notes.findings.append(f"{found}; none fell on different sides.")


def _present_and_absent(wholes: Columns) -> tuple[int, int]:
    present = int(np.count_nonzero(wholes["rows"])) if "rows" in wholes else length(wholes)
    return present, length(wholes) - present


def _numbered(wholes: Columns, codes: Array, firsts: Array) -> Columns:
    found = {"code": codes, "hash": wholes["hash"]} | only(wholes, "seen")
    if "sides" not in wholes:
        return found | {"number": np.arange(firsts[0], firsts[0] + len(codes), dtype=firsts.dtype)}
    present = wholes["rows"] > 0
    counts = (
        np.cumsum(own, dtype=firsts.dtype) + at
        for own, at in zip((present, ~present), firsts, strict=True)
    )
    hashes = np.where(wholes["sides"], wholes["old_key"], wholes["hash"])
    return found | {
        "hash": hashes,
        "number": np.where(present, *counts) - 1,
        "present": present.view(np.uint8),
    }


def _count(wholes: Columns, placed: Columns) -> GroupCounts:
    today = placed["present"] > 0 if "present" in placed else slice(None)
    hashes, rows = placed["hash"][today], wholes.get("rows", np.zeros(0))
    return GroupCounts(
        histogram(placed["code"][today], len(CODES)),
        int(np.count_nonzero(wholes["sides"][today])) if "sides" in wholes else 0,
        (int(hashes.min(initial=2**64 - 1)), int(hashes.max(initial=0))),
        (int(rows.max()), int(placed["number"][rows.argmax()])) if len(rows) else (0, 0),
        "sides" in wholes and bool((wholes["sides"] == SIDE_BITS[VALIDATION]).any()),
    )
