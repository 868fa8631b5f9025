"""The key of a group of linked rows: its smallest sky cell, else its smallest id."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from astrosplit.columns.keys import Keys, salt_prefix
from astrosplit.columns.positions import Positions
from astrosplit.kernels.arrays import Array
from astrosplit.kernels.canonical import integer_text
from astrosplit.kernels.groupwise import minimum_per_group
from astrosplit.kernels.md5 import md5_positions
from astrosplit.kernels.text import smallest_per_group
from astrosplit.kernels.threads import blocks, in_parallel

DEFAULT_CELL_ORDER = 13  # 26 arcseconds
NO_CELL = 2**62


def smallest_cells(labels: Array, count: int, positions: Positions | None, order: int) -> Array:
    """Each group's, or NO_CELL if none of its rows has a position."""
    if positions is None:
        return np.full(count, NO_CELL)
    return minimum_per_group(sky_cells(positions, order), labels, count, NO_CELL)


def group_positions(
    labels: Array, cells: Array, order: int, ids: Sequence[Keys], salt: str | None
) -> Array:
    """The hash position of each group's key."""
    count, unkeyed = len(cells), cells == NO_CELL
    places = cell_positions(cells, order, salt)
    for keys in ids:
        if unkeyed.any():
            rows = np.sort(keys.first_rows[unkeyed[labels[keys.first_rows]]])
            smallest = smallest_per_group(keys.text(rows), labels[rows], count)
            keyed = smallest >= 0
            places[keyed] = keys.positions[rows[smallest[keyed]]]
            unkeyed &= ~keyed
    return places


def cell_positions(cells: Array, order: int, salt: str | None) -> Array:
    """The hash position of each cell as a key. That of NO_CELL means nothing."""
    places, prefix = np.zeros(len(cells), np.uint64), salt_prefix(salt) + f"hpx{order}:".encode()
    if (cells != NO_CELL).any():
        in_parallel(
            lambda b: md5_positions(integer_text(cells[b]), prefix, places[b]), blocks(len(cells))
        )
    return places


def sky_cells(positions: Positions, order: int) -> Array:
    """Each row's nested HEALPix cell."""
    import hpgeom

    cells = np.empty(len(positions.ra), np.int64)

    def find(block: slice) -> None:
        ra, dec = positions.ra[block], positions.dec[block]
        unknown = np.isnan(dec)
        if unknown.any():
            ra, dec = np.nan_to_num(ra), np.nan_to_num(dec)
        if ra.min() < 0 or ra.max() >= 360:
            ra = ra % 360
        cells[block] = hpgeom.angle_to_pixel(2**order, ra, dec, nest=True)
        cells[block][unknown] = NO_CELL

    in_parallel(find, blocks(len(cells)))
    return cells
