"""Rows in groups, each with a place on the hash's line."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from astrosplit.columns.keys import Keys
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.groupwise import first_row_per_group, look_up, majority
from astrosplit.kernels.sorting import factorize
from astrosplit.kernels.text import Text
from astrosplit.rules.sides import NO_KEY


@dataclass(frozen=True)
class Grouping:
    """Either each row's group and each group's position, or just the keys of one column.

    In the second form a row's side follows from its own key, and groups are numbered only if asked.
    """

    known: tuple[Array, Array] | Keys
    noun: str  # what a group is
    describe: Callable[[int], str]  # what holds together the group of a row
    key_texts: Text | None = None  # of each group, where its key is all that names it

    @property
    def labels(self) -> Array:
        """Each row's group, or -1 if it has no key."""
        return self._numbered[0]

    @property
    def positions(self) -> Array:
        """Each group's position."""
        return self._numbered[1]

    @property
    def count(self) -> int:
        return len(self.positions)

    @property
    def first_rows(self) -> Array:
        known = self.known
        return (
            known.first_rows
            if isinstance(known, Keys)
            else first_row_per_group(known[0], self.count)
        )

    @cached_property
    def key_ranks(self) -> tuple[Array, int]:
        """Each group's rank among the distinct keys, in hash order, and the number of keys."""
        if isinstance(self.known, Keys):
            return np.arange(self.count, dtype=np.int32), self.count
        ranks, keys = factorize(self.positions)
        return ranks, len(keys)

    def place(self, side_of: Callable[[Array], Array]) -> Array:
        """Each row's code, from a function of the position alone."""
        if not isinstance(self.known, Keys):
            return self.spread(side_of(self.positions))
        codes = side_of(self.known.positions)
        codes[self.known.missing] = NO_KEY
        return codes

    def spread(self, codes: Array) -> Array:
        """Each row's code, from each group's."""
        return look_up(np.append(codes, np.uint8(NO_KEY)), self.labels)

    def identities(self, rows: Array) -> tuple[Array, Array]:
        """For these rows, a number that is equal within a group, and which have no group."""
        if isinstance(self.known, Keys):
            return self.known.positions[rows], self.known.missing[rows]
        return self.labels[rows].astype(np.uint64), self.labels[rows] < 0

    @cached_property
    def dominance(self) -> str | None:
        """The group that has over half of the rows, in words, if there is one."""
        mask = majority(self.known.positions if isinstance(self.known, Keys) else self.labels)
        if mask is None or self.identities(first := np.array([mask.argmax()]))[1][0]:
            return None
        return dominance(int(mask.sum()), len(mask), self.describe(int(first[0])))

    @property
    def _numbered(self) -> tuple[Array, Array]:
        return self.known.numbered if isinstance(self.known, Keys) else self.known


def dominance(rows: int, total: int, links: str) -> str:
    return f"has {rows:,} of the {total:,} rows, held together by {links}"
