"""Test rows that development has, in one way or another, already seen."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from astrosplit.columns.dataset import Dataset
from astrosplit.columns.partitions import Partitions
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import codes_per_group, histogram, look_up, range_per_side
from astrosplit.parallel.executor import Executor, Parts
from astrosplit.parallel.reductions import share_keys
from astrosplit.parallel.tables import Tables
from astrosplit.rules.cut import Cut
from astrosplit.rules.sides import SIDES, TEST, TRAIN, VALIDATION, sides_of

MOST_EXAMPLES = 20
SAME_SOURCE = "same-source"
KINDS = {
    "same-id": "the id of a development row",
    "same-position": "the position of a development row",
    SAME_SOURCE: "the source of a development row",
    "identical-row": "all values of a development row",
    "same-file": "the file of a development row",
    "identical-pixels": "the pixels or data of a development row",
    "time-order": "a time no later than a development row's",
}
# The other two are parts of "same-source".
ALWAYS_TOLD = set(KINDS) - {"same-id", "same-position"}

# A group has a bit for each side that it is on, and four higher ones for earlier releases.
_BITS = np.arange(256)
_TRAINED = _BITS & 0x11 << TRAIN > 0
_TORN = (_TRAINED | (_BITS & 0x11 << VALIDATION > 0)) & (_BITS & 1 << TEST > 0)
_KEYLESS = 0

# Each row's local group (-1 for none), the key of each, and the sides on which it was seen before.
KeyedRows = tuple[Array, Array, Any]


@dataclass(frozen=True)
class Leaks:
    """`test_rows` have a source that also has a development row; None if nothing links sources."""

    test_rows: int | None
    test_sources: int | None
    validation_rows: int | None  # whose source has a train row
    kinds: dict[str, int] = field(default_factory=dict)  # test rows, for each check that was made
    examples: list[dict[str, object]] = field(default_factory=list)
    test_share: float | None = None  # that leaks in any way, in an audit
    command: str | None = None  # the split that would not


@dataclass(frozen=True)
class Overlap:
    """Which groups the sides share. A group is torn if it has both test and development rows."""

    executor: Executor
    groups: Array  # how many have each combination of bits
    bits: Parts[Array]  # of each row's group
    outcomes: Parts[Array]
    keyed: tuple[Parts[KeyedRows], ...]  # what was compared

    @property
    def groups_by_side(self) -> list[int]:
        return [int(self.groups[_BITS & 1 << side > 0].sum()) for side in range(len(SIDES))]

    @property
    def torn_groups(self) -> int:
        return int(self.groups[_TORN].sum())

    @property
    def leaking(self) -> Parts[Array]:
        """A mask of the test rows of torn groups."""
        return self.bits.then(
            lambda own, codes: look_up(_TORN, own) & (codes == TEST), self.outcomes
        )

    @property
    def suspects(self) -> Parts[Array]:
        """A mask of the rows on a side whose group is torn, or which have none."""
        doubtful = _TORN | (_BITS == _KEYLESS)
        return self.bits.then(
            lambda own, codes: look_up(doubtful, own) & (codes <= TEST), self.outcomes
        )

    @property
    def keyless_rows(self) -> int:
        return int(self._rows[_KEYLESS, : TEST + 1].sum())

    @property
    def leaks(self) -> Leaks:
        rows = self._rows[_TORN, TEST].sum(), self._rows[_TRAINED, VALIDATION].sum()
        return Leaks(int(rows[0]), self.torn_groups, int(rows[1]))

    def with_leaks_of(self, other: Overlap | None) -> Overlap:
        """A row leaks if it does so in either."""
        if other is None:
            return self
        bits = self.bits.then(lambda a, b: np.where(look_up(_TORN, a), a, b), other.bits)
        return replace(self, bits=bits, keyed=self.keyed + other.keyed)

    @cached_property
    def _rows(self) -> Array:
        """How many have each combination of bits, on each side."""
        return self.executor.map("Counting", _count_rows, self.bits, self.outcomes).total()


def compare_sides(executor: Executor, keyed: Parts[KeyedRows], outcomes: Parts[Array]) -> Overlap:
    shared, labels = share_keys(executor, "Comparing sides", keyed.then(_sides_of_groups, outcomes))
    groups = shared.distinct.then(lambda own: histogram(own["groups"]["bits"], 256)).total()
    bits = executor.lazy(_bits_of_rows, labels, shared.answers)
    return Overlap(executor, groups, bits, outcomes, (keyed,))


def _sides_of_groups(keyed: KeyedRows, outcomes: Array) -> tuple[Tables, Array]:
    labels, keys, seen = keyed
    bits = codes_per_group(sides_of(outcomes), labels, len(keys))
    return {
        "groups": {"key": keys.astype("u8"), "bits": bits if seen is None else bits | seen << 4}
    }, labels


def _bits_of_rows(labels: Array, answers: Tables) -> Array:
    return look_up(np.append(answers["groups"]["bits"], np.uint8(_KEYLESS)), labels)


def _count_rows(bits: Array, outcomes: Array) -> Array:
    return histogram(bits * np.int16(len(SIDES)) + sides_of(outcomes), 256 * len(SIDES)).reshape(
        256, -1
    )


def list_leaks(
    offending: Mapping[str, Array], test_rows: int, overlap: Overlap | None, by_source: bool
) -> Leaks:
    """Sources with no `overlap` are each on one side."""
    counted = (
        Leaks(None, None, None) if not by_source else overlap.leaks if overlap else Leaks(0, 0, 0)
    )
    if not offending:
        return counted
    leaking = np.zeros(max(own.max(initial=0) for own in offending.values()) + 1, bool)
    for own in offending.values():
        leaking[own] = True
    kinds = {kind: len(own) for kind, own in offending.items()}
    return replace(counted, kinds=kinds, test_share=float(np.count_nonzero(leaking) / test_rows))


def too_early(rows: Partitions, cut: Cut, outcomes: Parts[Array]) -> Parts[Array]:
    """A mask of the test rows that start no later than some development row, or before its end."""

    def read(data: Dataset, codes: Array) -> tuple[Array, list[float], int]:
        timeline = cut.timeline(data)
        starts = timeline.comparable()
        ends = replace(timeline, starts=timeline.ends).comparable() if timeline.ends else starts
        last = [
            range_per_side(t, sides_of(codes), len(SIDES))[:TEST, 1].max() for t in (starts, ends)
        ]
        return starts, last, int(np.count_nonzero(np.isnan(starts) & (codes <= TEST)))

    found = rows.map("Reading times", read, outcomes)
    if untimed := sum(own[2] for own in found):
        rows.notes.not_checked.append(f"Time order, for {untimed:,} rows with no time.")
    start, end = np.max([own[1] for own in found], axis=0)
    return found.then(
        lambda own, codes: ((own[0] <= start) | (own[0] < end)) & (codes == TEST), outcomes
    )
