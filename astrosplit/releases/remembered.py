"""The sides that groups were given, and what today's groups inherit of them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.balancing import Tally, fill_shares
from astrosplit.kernels.components import Labeling
from astrosplit.kernels.groupwise import codes_per_group, look_up, minimum_per_group
from astrosplit.releases.evidence import Evidence, link, union
from astrosplit.rules.sides import CONFLICT, NEW, TEST, TRAIN, VALIDATION, Shares

_SIGN = np.uint64(2**63)
# From the codes that a component's remembered groups have, as bits, to the code that it takes.
_INHERITED = np.full(256, CONFLICT, np.uint8)
_INHERITED[[0, 1 << TRAIN, 1 << VALIDATION, 1 << TEST]] = NEW, TRAIN, VALIDATION, TEST


@dataclass(frozen=True)
class Remembered:
    """One rule's groups. Those of the latest release come first, numbered as in its assignments."""

    evidence: Evidence
    sides: Array  # or CONFLICT
    keys: Array  # the hash position by which each was first placed
    rows: Array  # in the latest release that had it; 0 unless the rule balances


class Exposure(NamedTuple):
    """The hashes of all that rows of a purged dependency have used, by side."""

    development: Array
    test: Array


@dataclass(frozen=True)
class Memory:
    rules: dict[str, Remembered] = field(default_factory=dict)
    purges: dict[str, Exposure] = field(default_factory=dict)
    releases: tuple[str, ...] = ()  # a mark of each run that wrote it, the latest last

    def followed_by(self, digest: str, keys: Iterable[Array]) -> tuple[str, ...]:
        """The marks after one more run."""
        mark = hashlib.sha256(repr((self.releases, digest)).encode())
        for own in keys:
            mark.update(own[:: max(1, len(own) // 10_000)].tobytes())
        return (*self.releases, mark.hexdigest()[:16])


@dataclass(frozen=True)
class Recall:
    """Today's groups joined with the remembered ones. The first `present` components have rows."""

    evidence: Evidence
    earlier: Remembered
    components: Labeling
    present: int
    inherited: Array  # for each component: a side, CONFLICT or NEW
    keys: Array

    @property
    def lacks_dates(self) -> bool:
        """Whether there are tracks, and one side of the match has no epoch for them to reach."""
        both = self.evidence, self.earlier.evidence
        undated = any(len(own.places.ra) and np.isnan(own.span[0]) for own in both)
        return undated and any(len(own.tracks.ra) for own in both)


class Recognition(NamedTuple):
    """How many of a rule's groups an earlier release knew."""

    noun: str
    of_sources: bool
    known: int
    groups: int
    lacks_dates: bool


def inherited_from(sides: Array) -> Array:
    """A side, CONFLICT or NEW, from the bits that `codes_per_group` gives of remembered sides."""
    return _INHERITED[sides]


def sides_by_hash(keys: Array, inherited: Array, shares: Shares) -> Array:
    return np.where(inherited == NEW, shares.by_position(keys), inherited)


def recall(
    evidence: Evidence, keys: Array, earlier: Remembered, radius_deg: float | None
) -> Recall:
    """A component that touches one side inherits it, and one that touches several is a conflict."""
    components, count = link(evidence, earlier.evidence, radius_deg)
    today, before = components[: evidence.count], components[evidence.count :]
    inherited = inherited_from(codes_per_group(earlier.sides, before, count))
    own, old = least_key(keys, today, count), least_key(earlier.keys, before, count)
    present = int(today.max(initial=-1)) + 1
    return Recall(
        evidence,
        earlier,
        (components, count),
        present,
        inherited,
        np.where(inherited == NEW, own, old),
    )


def with_sides_of_known_keys(
    inherited: Array, keys: Array, old_keys: Array, old_sides: Array
) -> Array:
    """A balance places whole keys, so a new group whose key has a side takes that side."""
    placed = np.flatnonzero(old_sides <= TEST)
    order = placed[np.lexsort((old_sides[placed], old_keys[placed]))]
    new = np.flatnonzero((inherited == NEW) & np.isin(keys, old_keys[order]))
    inherited = inherited.copy()
    inherited[new] = old_sides[order[np.searchsorted(old_keys[order], keys[new])]]
    return inherited


def least_key(keys: Array, groups: Array, count: int) -> Array:
    least = minimum_per_group((keys ^ _SIGN).view(np.int64), groups, count, 2**63 - 1)
    return least.view(np.uint64) ^ _SIGN


def joined_parts(parts: Sequence[tuple[Remembered, Array]]) -> Remembered:
    """One rule's groups from parts of them, each with its groups' numbers among all."""
    numbers = np.concatenate([own for _, own in parts]).astype(np.int32)
    count = int(numbers.max(initial=-1)) + 1
    sides, keys = np.zeros(count, np.uint8), np.zeros(count, np.uint64)
    sides[numbers] = np.concatenate([own.sides for own, _ in parts])
    keys[numbers] = np.concatenate([own.keys for own, _ in parts])
    rows = np.bincount(numbers, np.concatenate([own.rows for own, _ in parts]), count)
    evidence = union([own.evidence for own, _ in parts], (numbers, count))
    return Remembered(evidence, sides, keys, rows.astype(np.int64))


def with_fresh_test(memory: Memory) -> Memory:
    """The old test becomes validation."""
    rules = {
        name: _with_sides(own, np.where(own.sides == TEST, VALIDATION, own.sides))
        for name, own in memory.rules.items()
    }
    purges = {name: Exposure(np.union1d(*own), own.test[:0]) for name, own in memory.purges.items()}
    return replace(memory, rules=rules, purges=purges)


def with_validation_redrawn(memory: Memory, shares: Shares) -> Memory:
    """The line inside development is drawn anew, by hash or by the groups' rows. Test stays."""
    rules = {}
    for name, own in memory.rules.items():
        development, sides = np.flatnonzero(own.sides < TEST), own.sides.copy()
        keys, ranks = np.unique(own.keys[development], return_inverse=True)
        chosen = shares.by_position(keys) == VALIDATION
        if shares.validation and own.rows.any():
            rows = np.bincount(ranks, own.rows[development], len(keys)).astype(np.int64)
            counts = Tally(np.arange(len(keys) + 1), np.zeros(len(keys), np.int64), rows, 1)
            chosen = fill_shares(counts, [float(shares.validation / (1 - shares.test))]) == 0
        sides[development] = np.where(chosen, VALIDATION, TRAIN)[ranks]
        rules[name] = _with_sides(own, sides)
    return replace(memory, rules=rules)


def _with_sides(own: Remembered, sides: Array) -> Remembered:
    sides, places = sides.astype(np.uint8), own.evidence.places
    moved = (places.sides <= TEST) & look_up(sides != own.sides, places.groups)
    places = places._replace(sides=np.where(moved, look_up(sides, places.groups), places.sides))
    return replace(own, sides=sides, evidence=replace(own.evidence, places=places))
