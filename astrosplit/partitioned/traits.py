"""All about a group that decides its side. Those of its parts give those of the whole."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from astrosplit.columns.keys import salt_prefix
from astrosplit.columns.positions import Positions
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.components import Labeling
from astrosplit.kernels.groupwise import minimum_per_group
from astrosplit.kernels.md5 import md5_positions
from astrosplit.kernels.text import Text, concatenate, offsets_of, smallest_per_group
from astrosplit.partitioned.items import TODAY, Linking, rows_of
from astrosplit.partitioned.shelf import Columns, length, stacked_columns, taken
from astrosplit.releases.remembered import inherited_from, least_key
from astrosplit.rules.sides import NEW
from astrosplit.rules.source_keys import NO_CELL, cell_positions, sky_cells

_NO_SPACE = 255


class Traits(NamedTuple):
    rows: Array  # of today
    cell: Array  # the smallest of those rows
    space: Array  # the first in which one that has no cell has a name
    text: Text  # the smallest such name there
    old_sides: Array  # as bits
    old_key: Array  # the least

    @classmethod
    def of_items(cls, items: Columns, linking: Linking) -> Traits:
        count, today = length(items), items["kind"] == TODAY
        cell, space = np.full(count, NO_CELL), np.full(count, _NO_SPACE, np.uint8)
        if linking.radius_deg and "dec" in items:
            cells = sky_cells(Positions(items["ra"], items["dec"]), linking.cell_order)
            cell = np.where(today, cells, NO_CELL)
        spaces = [j for j in range(len(linking.spaces)) if f"name.{j}" in items]
        texts, source = [Text.of([""])], np.zeros(count, np.int64)
        for j in reversed(spaces):
            own = np.flatnonzero(today & (cell == NO_CELL) & (items[f"name.{j}"] != 0))
            space[own], source[own] = j, sum(map(len, texts)) + own
            texts.append(items[f"text.{j}"])
        old_sides, old_key = np.zeros(count, np.uint8), np.full(count, 2**64 - 1, np.uint64)
        if "old" in items:
            old = items["old"] != 0
            old_sides[old] = 1 << np.minimum(items["old_side"][old], 7)
            old_key[old] = items["old_key"][old]
        text = (
            concatenate(texts)[source]
            if source.any()
            else Text(texts[0].data, np.zeros(count + 1, np.int64))
        )
        return cls(rows_of(items), cell, space, text, old_sides, old_key)

    @classmethod
    def stacked(cls, several: Sequence[Traits]) -> Traits:
        return cls(**stacked_columns([own._asdict() for own in several]))

    def taken(self, groups: Array) -> Traits:
        return Traits(**taken(self._asdict(), groups))

    def merged(self, labeling: Labeling) -> Traits:
        labels, count = labeling
        space = minimum_per_group(self.space, labels, count, _NO_SPACE).astype(np.uint8)
        named = np.flatnonzero((self.space != _NO_SPACE) & (self.space == space[labels]))
        smallest = smallest_per_group(self.text[named], labels[named], count)
        text, lengths = self.text[named[smallest[smallest >= 0]]], np.zeros(count, np.int64)
        lengths[smallest >= 0] = np.diff(text.offsets)
        old, old_sides = np.flatnonzero(self.old_sides), np.zeros(count, np.uint8)
        np.bitwise_or.at(old_sides, labels[old], self.old_sides[old])
        return Traits(
            np.bincount(labels, self.rows, count).astype(np.int64),
            minimum_per_group(self.cell, labels, count, NO_CELL),
            space,
            Text(text.data, offsets_of(lengths)),
            old_sides,
            least_key(self.old_key[old], labels[old], count),
        )

    def settled(self, cell_order: int, salt: str | None) -> tuple[Array, Array]:
        """Each group's key, as its hash position, and what it inherits: a side, CONFLICT or NEW."""
        keys, by_name = (
            cell_positions(self.cell, cell_order, salt),
            np.flatnonzero(self.cell == NO_CELL),
        )
        keys[by_name] = md5_positions(self.text[by_name], salt_prefix(salt))
        inherited = inherited_from(self.old_sides)
        return np.where(inherited == NEW, keys, self.old_key), inherited
