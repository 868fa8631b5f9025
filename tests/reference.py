"""A splitter by brute force, written from the manual. It imports nothing of astrosplit.

A row is a dict that leaves out what is missing. Its columns have fixed names: `ra` and `dec` in
degrees, `pmra` and `pmdec` in mas/yr, `ref_epoch`, `mjd`, and `frame`, its name in a lineage.

`split` is the whole path. A rule has `decide`, which gives each row a side or a reason.
"""

import datetime
import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import astropy.units as u
import numpy as np
from astropy_healpix import lonlat_to_healpix

from tests.oracles import ARCSEC, canonical, components, position, separations, side_at

SIDES = TRAIN, VALIDATION, TEST = "train", "validation", "test"
REASONS = "no-key", "gap", "conflict", "twin"  # if rules give a row several, the first counts


@dataclass(frozen=True)
class Recipe:
    rules: tuple
    test: str = "0.2"
    validation: str = "0"
    salt: str = ""
    buffer: float = 0  # arcseconds
    purge: str | None = None
    together: str | None = None
    lineage: tuple = ()  # pairs of product and input
    folds: int | None = None

    def hash_of(self, key):
        return position(f"{self.salt}\x1f{key}" if self.salt else key)

    def side_at(self, hashed):
        return side_at(hashed, self.test, self.validation)

    def ancestry(self, row, column):
        """The row's value in that column, and all that it was built from."""
        found = {row[column]} if column in row else set()
        while more := {made_of for made, made_of in self.lineage if made in found} - found:
            found |= more
        return found

    def share(self, rows, others, column):
        """For each of `rows`: does it depend on what one of `others` uses or is, or the reverse?"""
        used = {name for row in others for name in self.ancestry(row, column)}
        used_or_been = used | {row["frame"] for row in others}
        return [
            row["frame"] in used or bool(self.ancestry(row, column) & used_or_been) for row in rows
        ]


@dataclass
class Group:
    rows: list  # of all releases; each remembers the side that it `ended` on
    hashed: int
    side: str  # or "conflict"


class Decision(NamedTuple):
    """What one rule says of each row."""

    outcomes: list
    validates: bool  # if not, its "train" allows validation too
    groups: list | None = None  # each row's Group, or None
    memory: tuple = ()  # all groups so far


class Release(NamedTuple):
    outcomes: list  # each row's side, or its reason to be excluded
    groups: list | None  # a number for each row, equal within a source
    folds: list | None
    filled: bool  # whether every side and fold that is wanted has a row
    memory: dict  # the groups of each rule
    rows: list  # of all releases


NO_RELEASE = Release([], None, None, True, {}, [])


# Rules


class GroupingRule:
    """A subclass says which rows have a key, which are linked, and what a group's key is."""

    def decide(self, rows, recipe, previous):
        remembered = previous.memory.get(self, ())
        earlier = [(row, i) for i, group in enumerate(remembered) for row in group.rows]
        known = [*earlier, *((row, None) for row in rows if self.has_key(row))]
        linked = self.links([row for row, _ in known], recipe, years_of([*previous.rows, *rows]))
        linked |= sharing([{old} - {None} for _, old in known])
        members = defaultdict(list)
        for member, label in zip(known, components(linked), strict=True):
            members[label].append(member)

        groups = []
        for own in members.values():
            own_rows = [row for row, _ in own]
            if olds := [remembered[i] for _, i in own if i is not None]:
                sides = {old.side for old in olds}
                side = sides.pop() if len(sides) == 1 else "conflict"
                groups.append(Group(own_rows, min(old.hashed for old in olds), side))
            else:
                hashed = recipe.hash_of(self.key(own_rows))
                groups.append(Group(own_rows, hashed, recipe.side_at(hashed)))
        group_of = {id(row): group for group in groups for row in group.rows}
        today = [group_of.get(id(row)) for row in rows]
        validates = float(recipe.validation) > 0 or any(g.side == VALIDATION for g in groups)
        return Decision([g.side if g else "no-key" for g in today], validates, today, groups)


@dataclass(frozen=True)
class Sources(GroupingRule):
    ids: tuple = ()
    radius: float = 0  # arcseconds
    aliases: tuple = ()  # pairs of ids
    motion: bool = True
    cell_order: int = 13

    @cached_property
    def alias_pairs(self):
        return [set(map(canonical, pair)) for pair in self.aliases]

    def has_key(self, row):
        return any(column in row for column in self.ids) or bool(self.radius and is_placed(row))

    def links(self, rows, recipe, years):
        linked = sharing([self.names(row) for row in rows])
        if recipe.together:
            linked |= sharing([recipe.ancestry(r, recipe.together) | {r["frame"]} for r in rows])
        if self.radius:
            linked |= within(rows, self.radius)
        if self.radius and self.motion:
            linked |= near_tracks(rows, self.radius, years)
        return linked

    def names(self, row):
        """Each id column is a namespace. An alias holds in all of them."""
        ids = {(column, canonical(row[column])) for column in self.ids if column in row}
        names = {name for _, name in ids}
        pairs, aliases = self.alias_pairs, set()
        while (
            more := {name for pair in pairs if pair & (names | aliases) for name in pair} - aliases
        ):
            aliases |= more
        return ids | aliases

    def key(self, rows):
        if self.radius and (placed := list(filter(is_placed, rows))):
            ra, dec = (values(placed, name) * u.deg for name in ("ra", "dec"))
            cells = lonlat_to_healpix(ra, dec, 2**self.cell_order, order="nested")
            return f"hpx{self.cell_order}:{cells.min()}"
        column = next(column for column in self.ids if any(column in row for row in rows))
        return min((canonical(row[column]) for row in rows if column in row), key=str.encode)


@dataclass(frozen=True)
class Periods(GroupingRule):
    length: str  # night, week, month, or days as in "3d"
    longitude: float | None = None

    def has_key(self, row):
        return "mjd" in row

    def links(self, rows, recipe, years):
        return sharing([{self.key([row])} for row in rows])

    def key(self, rows):
        noon = 0 if self.longitude is None else 0.5 - self.longitude / 360
        day = math.floor(rows[0]["mjd"] - noon)
        date = datetime.date(1858, 11, 17) + datetime.timedelta(day)
        monday = date - datetime.timedelta(date.weekday())
        if name := {"night": date, "week": monday, "month": f"{date:%Y-%m}"}.get(self.length):
            return f"{self.length}:{name}"
        days = int(self.length.removesuffix("d"))
        return f"{days * 86400}s:{day // days}"


@dataclass(frozen=True)
class Cut:
    column: str
    test_from: float
    validation_from: float | None = None
    gap: float = 0

    def decide(self, rows, recipe, previous):
        return Decision(list(map(self.outcome, rows)), self.validation_from is not None)

    def outcome(self, row):
        if self.column not in row:
            return "no-key"
        for side, start in ((TEST, self.test_from), (VALIDATION, self.validation_from)):
            if start is not None and row[self.column] >= start - self.gap:
                return side if row[self.column] >= start else "gap"
        return TRAIN


@dataclass(frozen=True)
class Holdout:
    column: str
    test: tuple
    validation: tuple = ()

    def decide(self, rows, recipe, previous):
        sides = dict.fromkeys(self.test, TEST) | dict.fromkeys(self.validation, VALIDATION)
        outcomes = [
            sides.get(r[self.column], TRAIN) if self.column in r else "no-key" for r in rows
        ]
        return Decision(outcomes, bool(self.validation))


# The path from rows to sides


def split(rows, recipe, previous=NO_RELEASE):
    rows, earlier = [dict(row) for row in rows], previous.rows
    decisions = {rule: rule.decide(rows, recipe, previous) for rule in recipe.rules}
    for i, row in enumerate(rows):
        row["ended"] = crossed([(own.outcomes[i], own.validates) for own in decisions.values()])

    def exclude(sides, others, other_sides, reason):
        own, others = on(rows, sides), on(others, other_sides)
        if reason == "buffer" and recipe.buffer:
            touched = within([*own, *others], recipe.buffer)[: len(own), len(own) :].any(axis=1)
        elif reason == "purged" and recipe.purge:
            touched = recipe.share(own, others, recipe.purge)
        else:
            return
        for row in (row for row, is_touched in zip(own, touched, strict=True) if is_touched):
            row["ended"] = reason

    # What was trained on cannot be unseen, so against earlier rows it is today's that go.
    for side in SIDES:
        exclude({side}, earlier, set(SIDES) - {side}, "buffer")
    exclude({TEST}, earlier, {TRAIN, VALIDATION}, "purged")
    exclude({TRAIN, VALIDATION}, earlier, {TEST}, "purged")
    exclude({TRAIN, VALIDATION}, rows, {TEST}, "buffer")
    exclude({TRAIN}, rows, {VALIDATION}, "buffer")
    exclude({TRAIN, VALIDATION}, rows, {TEST}, "purged")

    outcomes, groups, folds = [row["ended"] for row in rows], None, None
    wanted = {TRAIN, TEST} | {VALIDATION for own in decisions.values() if own.validates}
    filled = wanted <= set(outcomes)
    if sources := next((own for r, own in decisions.items() if isinstance(r, Sources)), None):
        groups = [id(group or row) for group, row in zip(sources.groups, rows, strict=True)]
    if recipe.folds:
        followed = sources or next(own for own in decisions.values() if own.groups)
        folds = [
            group.hashed % recipe.folds if outcome in (TRAIN, VALIDATION) else -1
            for group, outcome in zip(followed.groups, outcomes, strict=True)
        ]
        for fold in range(recipe.folds):  # each is held out from the later ones
            own = [row for row, at in zip(rows, folds, strict=True) if at == fold]
            if own and recipe.buffer:
                near = within([*rows, *own], recipe.buffer)[: len(rows), len(rows) :].any(axis=1)
                folds = [
                    -1 if at > fold and hit else at for at, hit in zip(folds, near, strict=True)
                ]
            if recipe.purge:
                shared = recipe.share(rows, own, recipe.purge)
                folds = [
                    -1 if at > fold and hit else at for at, hit in zip(folds, shared, strict=True)
                ]
        filled &= set(range(recipe.folds)) <= set(folds)
    memory = {rule: own.memory for rule, own in decisions.items()}
    return Release(outcomes, groups, folds, filled, memory, [*earlier, *rows])


def crossed(said):
    """The side that all rules allow. `said` has each rule's outcome, and whether it validates."""
    if reasons := [outcome for outcome, _ in said if outcome in REASONS]:
        return min(reasons, key=REASONS.index)
    allowed = set(SIDES)
    for side, validates in said:
        allowed &= {TRAIN, VALIDATION} if side == TRAIN and not validates else {side}
    return min(allowed, key=SIDES.index, default="crossed")


def take_fresh_test(release):
    """Changes what the release remembers, as does `redraw_validation`."""
    for groups in release.memory.values():
        for group in (group for group in groups if group.side == TEST):
            group.side = VALIDATION
    for row in on(release.rows, {TEST}):
        row["ended"] = VALIDATION


def redraw_validation(release, recipe):
    """`recipe` has the new share. A row that is on a side moves with its source."""
    for rule, groups in release.memory.items():
        for group in (group for group in groups if group.side in (TRAIN, VALIDATION)):
            side = VALIDATION if recipe.side_at(group.hashed) == VALIDATION else TRAIN
            if side != group.side and isinstance(rule, Sources):
                for row in on(group.rows, SIDES):
                    row["ended"] = side
            group.side = side


# Which pairs of rows touch, as square matrices


def sharing(sets):
    rows_with, linked = defaultdict(list), np.zeros((len(sets), len(sets)), bool)
    for i, own in enumerate(sets):
        for name in own:
            rows_with[name].append(i)
    for rows in rows_with.values():
        linked[np.ix_(rows, rows)] = True
    return linked


def within(rows, arcseconds):
    return separations(values(rows, "ra"), values(rows, "dec")) <= arcseconds * ARCSEC


def near_tracks(rows, arcseconds, years):
    """A star moves on a straight line in space, from the first of `years` to the last."""
    ra, dec = np.radians(values(rows, "ra")), np.radians(values(rows, "dec"))
    up = np.stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)], 1)
    east = np.stack([-np.sin(ra), np.cos(ra), 0 * ra], 1)
    north, linked = np.cross(up, east), np.zeros((len(rows), len(rows)), bool)
    for i, row in enumerate(rows):
        if is_placed(row) and {"pmra", "pmdec", "ref_epoch"} <= row.keys():
            step = np.radians(ARCSEC / 1000) * (row["pmra"] * east[i] + row["pmdec"] * north[i])
            nearest = (up @ step) / (up @ up[i]) / (step @ step)
            nearest = nearest.clip(min(years) - row["ref_epoch"], max(years) - row["ref_epoch"])
            passing = up[i] + nearest[:, None] * step
            passing /= np.linalg.norm(passing, axis=1, keepdims=True)
            chords = np.linalg.norm(passing - up, axis=1)
            linked[i] = np.degrees(2 * np.arcsin(chords / 2)) <= arcseconds * ARCSEC
    return linked


def years_of(rows):
    times = [2000 + (row["mjd"] - 51544.5) / 365.25 for row in rows if "mjd" in row]
    return times + [row["ref_epoch"] for row in rows if "ref_epoch" in row]


def on(rows, sides):
    return [row for row in rows if row["ended"] in sides]


def values(rows, column):
    return np.array([row.get(column, np.nan) for row in rows], float)


def is_placed(row):
    return "ra" in row and "dec" in row
