"""The HEALPix cells that are the keys of groups on the sky."""

from __future__ import annotations

import numpy as np

from astrosplit.kernels.arrays import Array
from astrosplit.kernels.canonical import integer_text
from astrosplit.kernels.md5 import md5_hashes
from astrosplit.kernels.threads import blocks, in_parallel

DEFAULT_CELL_ORDER = 13  # 26 arcseconds
NO_CELL = 2**62


def cell_hashes(cells: Array, order: int, salt: bytes) -> Array:
    """The hash of each cell as a key. That of NO_CELL means nothing."""
    hashes, prefix = np.zeros(len(cells), np.uint64), salt + f"hpx{order}:".encode()
    if (cells != NO_CELL).any():
        in_parallel(
            lambda b: md5_hashes(integer_text(cells[b]), prefix, hashes[b]), blocks(len(cells))
        )
    return hashes


def sky_cells(ra_deg: Array, dec_deg: Array, order: int) -> Array:
    """Each row's nested HEALPix cell."""
    import hpgeom

    cells = np.empty(len(ra_deg), np.int64)

    def find(block: slice) -> None:
        ra, dec = ra_deg[block], dec_deg[block]
        unknown = np.isnan(dec)
        if unknown.any():
            ra, dec = np.nan_to_num(ra), np.nan_to_num(dec)
        if ra.min() < 0 or ra.max() >= 360:
            ra = ra % 360
        cells[block] = hpgeom.angle_to_pixel(2**order, ra, dec, nest=True)
        cells[block][unknown] = NO_CELL

    in_parallel(find, blocks(len(cells)))
    return cells
